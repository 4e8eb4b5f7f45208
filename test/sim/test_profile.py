"""Counts of kernels whose answer is known by arithmetic."""

import json

import numpy as np
import pytest

from support.ptx_kernel import line_of, run


def counts_of(body, text, *buffers, **launch):
    profile = run(body, *buffers, profile=True, **launch)
    return next(line.counts for line in profile.lines if line.text.startswith(text))


@pytest.mark.parametrize(
    ("access", "stride", "wavefronts", "conflicts"),
    [
        ("ld.shared.u32 %r0, [%r1]", 4, 1, 0),
        ("ld.shared.u32 %r0, [%r1]", 0, 1, 0),  # a broadcast
        ("ld.shared.u32 %r0, [%r1]", 8, 2, 1),
        ("ld.shared.u32 %r0, [%r1]", 128, 32, 31),
        ("ld.shared.u32 %r0, [%r1]", 132, 1, 0),
        ("st.shared.u8 [%r1], %t", 1, 1, 0),
        ("st.shared.u64 [%r1], %own", 8, 2, 0),
        ("st.shared.u64 [%r1], %own", 16, 4, 2),
        ("ld.shared.v4.u32 {%r2, %r3, %r4, %r5}, [%r1]", 16, 4, 0),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r2, %r3, %r4, %r5}, [%r1]", 128, 32, 28),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1]", 64, 8, 6),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r2, %r3, %r4, %r5}, [%r1]", 144, 4, 0),
        ("cp.async.cg.shared.global [%r1], [%g0], 16", 32, 8, 4),
    ],
)
def test_bank_conflicts(access, stride, wavefronts, conflicts):
    counts = counts_of(f"mad.lo.u32 %r1, %t, {stride}, %s; {access};", access, block=64, grid=3)
    assert (counts.shared_wavefronts, counts.bank_conflicts) == (6 * wavefronts, 6 * conflicts)


@pytest.mark.parametrize(
    ("stride", "offset", "used", "fetched"),
    [(4, 0, 4, 4), (4, 4, 4, 5), (8, 0, 4, 8), (64, 0, 4, 32), (0, 0, 0.125, 1)],
)
@pytest.mark.parametrize(
    "access", ["ld.global.u32 %r0, [%d0+{}]", "st.global.u32 [%d0+{}], 1", "red.global.add.u32 [%d0+{}], 1"]
)
def test_sectors(access, stride, offset, used, fetched):
    access = access.format(offset)
    counts = counts_of(f"mad.wide.u32 %d0, %t, {stride}, %g0; {access};", access, np.zeros(1024, np.int32), block=64)
    assert (counts.sectors_used, counts.sectors_fetched) == (2 * used, 2 * fetched)


LOOP = """mov.u32 %r9, 0;
    again: mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0, %r1}, {%t, %t}, {%t}, {%t, %t};
    fma.rn.f32 %r2, %t, %t, %t; bar.sync 0;
    add.u32 %r9, %r9, 1; setp.lt.u32 %p0, %r9, 5; @%p0 bra again;
    setp.lt.u32 %p0, %t, 40; @%p0 bra end; neg.f32 %r2, %r2; end:"""


def test_instructions_and_flops_by_line_and_class():
    profile = run(LOOP, block=96, grid=2, profile=True)
    warps, by_class = 6, profile.instructions_by_class
    assert (by_class["tensor"], by_class["synchronisation"], by_class["float"]) == (5 * warps, 5 * warps, 5 * warps + 4)
    assert (profile.totals.tensor_flops, profile.totals.scalar_flops) == (5 * warps * 2 * 16 * 8 * 8, 5 * warps * 64)
    assert profile.totals.instructions == sum(by_class.values())
    assert [line.line for line in profile.lines if line.counts.tensor_flops] == [line_of(LOOP, "mma.sync")]


def test_profiles_add_up_and_serialise():
    one = run(LOOP, profile=True)
    both = json.loads(json.dumps((one + one).as_json()))
    assert (both["tensor_flops"], both["bank_conflicts"]) == (2 * one.totals.tensor_flops, 0)
    assert len(both["lines"]) == len(one.lines)
