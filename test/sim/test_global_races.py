"""Races on global memory, within a block and between blocks."""

import numpy as np
import pytest

from support.ptx_kernel import fault, run

RACE = "global-memory race"
BLOCK = "mov.u32 %r9, %ctaid.x;"
NEIGHBOUR = "xor.b64 %d0, %own, 4;"
READ, WRITE = "ld.global.u32 %r0, [%d0];", "st.global.u32 [%own], %t;"


def words(count=1024):
    return np.full(count, -1, np.int32)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (READ, WRITE, "this write at offset 0 .* after the read by block .0, 0, 0., thread .1, 0, 0."),
        (WRITE, READ, "this read .* after the write"),
        (WRITE, "st.global.u32 [%d0], %t;", "this write .* after the write"),
        ("ld.global.u8 %r0, [%d0+3];", WRITE, "after the read"),
        (WRITE, "ld.u16 %h0, [%d0+2];", "after the write"),
        (READ + "ld.global.u32 %r1, [%own];", WRITE, "after the read"),
        ("cp.async.ca.shared.global [%cell], [%d0], 4; cp.async.wait_all;", WRITE, "after the read"),
        ("ld.global.u32 %r0, [%g0];", WRITE, "after the read"),
        ("red.global.add.u32 [%d0], 5;", WRITE, "after the write"),
        (WRITE, "red.global.add.u32 [%d0], 5;", "after the write"),
    ],
)
def test_threads_of_a_block_need_a_barrier(first, second, cause):
    fault(NEIGHBOUR + first + second, f"{RACE}: .*{cause}.*put a barrier", words(), block=64)
    run(NEIGHBOUR + first + "bar.sync 0;" + second, words(), block=64)


def test_a_warp_barrier_orders_only_its_warp():
    body = f"{WRITE} bar.warp.sync -1; xor.b64 %d0, %own, DISTANCE; {READ}"
    run(body.replace("DISTANCE", "4"), words(), block=64)
    fault(body.replace("DISTANCE", "128"), RACE, words(), block=64)


def test_a_shuffle_ends_the_reads_of_its_warp():
    body = f"xor.b64 %d0, %own, DISTANCE; {READ} shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; {WRITE}"
    run(body.replace("DISTANCE", "4"), words(), block=64)
    fault(body.replace("DISTANCE", "128"), RACE, words(), block=64)


def test_threads_may_store_one_value_in_one_cell():
    assert run("st.global.u32 [%g0], 7; st.global.u32 [%g0], 7;", words(), grid=3)[0] == 7
    fault("st.global.u32 [%g0], %t;", RACE, words())


def test_an_atomic_on_one_byte_leaves_the_others_free():
    body = f"{NEIGHBOUR} st.global.u8 [%d0+1], 3; red.global.and.b32 [%own], 0xFFFFFF00;"
    assert run(body, words(32)).view(np.uint8)[:4].tolist() == [0, 3, 255, 255]


@pytest.mark.parametrize("blocks", [2, 40])  # in one batch, and in several
@pytest.mark.parametrize(("reader", "writer"), [("0", "LAST"), ("LAST", "0")])
def test_no_barrier_orders_two_blocks(blocks, reader, writer):
    body = f"""{BLOCK} setp.eq.u32 %p0, %r9, {reader}; setp.eq.u32 %p1, %r9, {writer};
        @%p0 ld.global.u32 %r0, [%own]; bar.sync 0; @%p1 {WRITE}"""
    fault(body.replace("LAST", str(blocks - 1)), f"{RACE}.*use two kernels", words(), block=1024, grid=blocks)


def test_a_read_is_remembered_behind_a_million_others():
    body = f"""{BLOCK} setp.eq.u32 %p0, %r9, 0; setp.eq.u32 %p1, %r9, 1099;
        @%p0 ld.global.u32 %r0, [%own]; mad.wide.u32 %d0, %t, 4, %g1; {READ} @%p1 {WRITE}"""
    fault(body, "after the read by block .0, 0, 0.", words(), words(), block=1024, grid=1100)


LAST_BLOCK_SUMS = f"""{BLOCK} mad.wide.u32 %d0, %r9, 256, %own; st.global.u32 [%d0], %r9;
    bar.sync 0; setp.eq.u32 %p0, %t, 0;
    FENCE @%p0 atom.ORDER.gpu.global.add.u32 %r0, [%g1], 1; @%p0 st.shared.u32 [%s], %r0;
    bar.sync 0; ld.shared.u32 %r0, [%s]; setp.ne.u32 %p1, %r0, 2; @%p1 ret;
    ld.global.u32 %r1, [%own]; ld.global.u32 %r2, [%own+256]; ld.global.u32 %r3, [%own+512];
    add.u32 %r1, %r1, %r2; add.u32 %r1, %r1, %r3; st.global.u32 [%own], %r1; @%p0 st.global.u32 [%g1], 0;"""


@pytest.mark.parametrize(("fence", "order"), [("", "acq_rel"), ("fence.acq_rel.gpu;", "relaxed")])
def test_a_counter_hands_results_to_the_last_block(fence, order):
    body = LAST_BLOCK_SUMS.replace("FENCE", fence).replace("ORDER", order)
    assert (run(body, words(), np.zeros(1, np.int32), block=64, grid=3)[:64] == 3).all()
    fault(body.replace("bar.sync 0; setp", "setp"), RACE, words(), np.zeros(1, np.int32), block=64, grid=3)


def test_a_relaxed_counter_hands_over_nothing():
    body = LAST_BLOCK_SUMS.replace("FENCE", "").replace("ORDER", "relaxed")
    fault(body, f"{RACE}: this read", words(), np.zeros(1, np.int32), block=64, grid=3)
