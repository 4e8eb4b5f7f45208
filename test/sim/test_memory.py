"""Bounds, alignment, undefined values and races."""

import numpy as np
import pytest

from support.ptx_kernel import SHARED_BYTES, fault, kernel, line_of, run
from vyre_dialect import sim

FILL = "st.shared.u32 [%cell], %t;"
STORE = "st.global.u32 [%own], %r0;"
NEIGHBOUR = "xor.b32 %r1, %cell, 4;"


def test_a_fault_names_line_block_thread_and_cause():
    body = "mov.u32 %r0, %ctaid.y; mad.wide.u32 %own, %r0, 8, %own;\nst.global.u32 [%own], %t;"
    error = fault(body, "write of 4 bytes at offset 128 of argument 0 .* which has 128 bytes", grid=(1, 2))
    assert (error.line, error.block, error.thread) == (line_of(body, "st.global"), (0, 1, 0), (30, 0, 0))
    assert str(error).startswith(f"<ptx>:{error.line}:1: error: out-of-bounds global")
    assert "in block (0, 1, 0), thread (30, 0, 0)" in str(error)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("ld.global.u32 %r0, [%own+-4];", "out-of-bounds global read of 4 bytes at offset -4"),
        ("mov.u64 %d0, 0; ld.u32 %r0, [%d0];", "no buffer lies at 0x0"),
        ("ld.global.u32 %r0, [%d1];", "misaligned|no buffer"),
        ("ld.global.v2.u32 {%r0, %r1}, [%own];", "misaligned global access"),
        ("st.shared.u16 [%cell+1], %h0;", "misaligned shared access"),
        (f"st.shared.u32 [%cell+{SHARED_BYTES - 124}], %t;", f"out-of-bounds shared .* at address {SHARED_BYTES}"),
        ("st.shared.u32 [%cell-4], %t;", "out-of-bounds shared"),
        (".local .b32 few[2]; st.local.u32 [few+8], %t;", "out-of-bounds local"),
        ("ld.param.u64 %d0, [buffer0+8];", "out-of-bounds param"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%cell];", "misaligned shared access"),
        ("cp.async.ca.shared.global [%cell], [%own+4], 4;", "out-of-bounds global read"),
    ],
)
def test_bad_address(body, cause):
    fault(body, cause)


def test_an_atomic_word_may_overhang_its_buffer_if_it_leaves_the_bytes_there_alone():
    body = "red.global.or.b32 [%g0+{}], {};"
    assert run(body.format(4, 0x0201), np.zeros(6, np.uint8)).tolist() == [0, 0, 0, 0, 1, 2]
    fault(body.format(4, 0x030201), "changes bytes beside its buffer", np.zeros(6, np.uint8))
    fault(body.format(8, 0), "out-of-bounds global", np.zeros(6, np.uint8))


def test_a_read_only_array_takes_no_stores():
    fault(STORE, "read-only", np.frombuffer(bytes(128), np.int32))


def test_one_instruction_may_reach_several_buffers_and_spaces():
    body = """st.shared.u32 [%cell], 3; cvt.u64.u32 %d0, %cell; cvta.shared.u64 %d0, %d0;
        setp.lt.u32 %p0, %t, 8; setp.lt.u32 %p1, %t, 16; selp.b64 %d1, %g1, %g2, %p0; selp.b64 %d1, %d1, %d0, %p1;
        ld.u32 %r0, [%d1];"""
    out = run(body + STORE, np.zeros(32, np.int32), np.array([1], np.int32), np.array([2], np.int32))
    assert out.tolist() == [1] * 8 + [2] * 8 + [3] * 16


def test_dynamic_shared_memory_starts_aligned_and_has_the_size_asked_for():
    header, body = (
        ".extern .shared .align 16 .b8 more[];",
        ".shared .b32 odd; st.shared.u32 [odd], 1; mov.u32 %r0, more;",
    )
    assert run(body + "st.shared.u32 [more+60], 1;" + STORE, header=header, shared_bytes=64)[0] == SHARED_BYTES + 1024
    for offset in (64, -4):
        fault(body + f"st.shared.u32 [more+{offset}], 1;", "out-of-bounds shared", header=header, shared_bytes=64)


def test_indexing_past_four_gigabytes_touches_only_the_chosen_blocks():
    huge, last = np.zeros(2**32 + 128, np.uint8), 2**25
    body = "mov.u32 %r0, %ctaid.x; mad.wide.u32 %own, %r0, 128, %own;" + STORE
    run(body, huge, grid=last + 1, blocks=[(1, 0, 0), (last, 0, 0)])
    assert huge.view(np.int32)[[0, 32, 64, -33, -1]].tolist() == [0, 1, 0, 0, last]


@pytest.mark.parametrize(
    "use",
    [
        STORE,
        "add.u32 %r1, %r0, 1; cvt.rn.f32.u32 %r2, %r1; st.shared.f32 [%cell], %r2;",
        "setp.eq.u32 %p0, %r0, 0; @%p0 bra out; out:",
        "setp.eq.u32 %p0, %r0, 0; and.pred %p0, %p0, 1; @%p0 ret;",
        "ld.shared.u32 %r1, [%r0];",
        "shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;" + STORE,
        "setp.eq.u32 %p0, %t, 0; @%p0 mov.u32 %r0, 1;" + STORE,
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r1, %r2}, {%t, %r0}, {%t}, {%t, %t};",
    ],
)
def test_using_undefined_shared_memory_names_the_load(use):
    body = f"ld.shared.u32 %r0, [%cell];\n{use}"
    error = fault(body, f"use of undefined shared memory.* at line {line_of(body, 'ld.shared')}")
    assert error.line == line_of(body, "ld.shared") + 1


@pytest.mark.parametrize(
    "discard",
    [
        "mov.u32 %r0, %t;",
        "selp.u32 %r0, %r0, %t, %p0;",
        "@!%p0 mov.u32 %r0, %t;",
        "setp.eq.u32 %p1, %r0, 99; and.pred %p1, %p1, %p0; selp.u32 %r0, 0, %t, %p1;",
        "@%p0 bra keep; mov.u32 %r0, %t; keep:",
        "shfl.sync.idx.b32 %r0, %r0, 3, 31, -1; mad.lo.u32 %r0, %r0, 0, %t;",
    ],
)
def test_undefined_values_may_be_loaded_and_dropped(discard):
    body = f"setp.lt.u32 %p0, %t, 16; @%p0 {FILL} ld.shared.u32 %r0, [%cell]; {discard} {STORE}"
    np.testing.assert_array_equal(run(body), np.arange(32))


def test_a_partly_written_word_is_undefined():
    fault("st.shared.u16 [%cell], 1; ld.shared.u32 %r0, [%cell];" + STORE, "undefined shared")


def test_local_memory_and_temporaries_start_undefined():
    fault(".local .b32 few[2]; st.local.u32 [few], %t; ld.local.u32 %r0, [few+4];" + STORE, "undefined local")
    module, memory = sim.parse_ptx(kernel("ld.global.u32 %r0, [%own]; add.u32 %r0, %r0, 1;" + STORE)), sim.Memory()
    address = memory.allocate(8)
    memory.write(address, (41).to_bytes(4, "little"))
    sim.run_packed(module, "test", memory, address.to_bytes(8, "little"), grid=1, block=1)
    assert memory.read(address, 4) == (42).to_bytes(4, "little")
    with pytest.raises(sim.KernelFault, match="undefined global"):
        sim.run_packed(module, "test", memory, address.to_bytes(8, "little"), grid=1, block=2)


RACES = {
    "read after write": (FILL, "ld.shared.u32 %r0, [%r1];"),
    "write after read": ("ld.shared.u32 %r0, [%r1];", FILL),
    "write after write": (FILL, "st.shared.u32 [%r1], %t;"),
    "narrow write after wide read": (
        "and.b32 %r2, %r1, -8; ld.shared.v2.u32 {%r3, %r4}, [%r2];",
        "st.shared.u8 [%cell+1], 1;",
    ),
    "read after atomic": ("red.shared.add.u32 [%cell], 1;", "ld.shared.u32 %r0, [%r1];"),
}


@pytest.mark.parametrize(("first", "second"), RACES.values(), ids=RACES)
@pytest.mark.parametrize(
    ("distance", "enough", "too_little"), [(1, "bar.warp.sync -1;", ""), (32, "bar.sync 0;", "bar.warp.sync -1;")]
)
def test_a_race_names_both_accesses(first, second, distance, enough, too_little):
    def body(between):
        return (
            f"st.shared.u32 [%cell], 99; xor.b32 %r1, %cell, {4 * distance}; bar.sync 0;\n{first}\n{between}\n{second}"
        )

    run(body(enough), block=64, grid=3)
    error = fault(body(too_little), "shared-memory race", block=64, grid=3)
    assert f"thread ({error.thread[0] ^ distance}, 0, 0) at line {error.line - 2}" in error.cause


@pytest.mark.parametrize(
    "body",
    [
        "st.shared.u32 [%s], 5; st.shared.u32 [%s], 5;",
        FILL + "ld.shared.u32 %r0, [%cell];" + FILL,
        "add.u32 %r1, %s, %t; ld.shared.u8 %r0, [%r1]; st.shared.u8 [%r1], %t;",
        "st.shared.u32 [%s], 0; bar.sync 0; atom.shared.add.u32 %r0, [%s], 1; red.shared.max.u32 [%s], %t;",
    ],
    ids=["one value", "own cell", "neighbouring bytes", "atomics"],
)
def test_what_is_no_race(body):
    run(body, block=64, grid=2)


def test_lanes_of_one_store_race_with_each_other():
    fault("st.shared.u32 [%s], %t;", "race.*write of another value")


def test_a_reader_is_remembered_behind_later_ones_and_through_a_long_loop():
    body = """st.shared.u32 [%cell], 0; bar.sync 0; setp.eq.u32 %p0, %t, 1;
        @%p0 ld.shared.u32 %r0, [%s];
        mov.u32 %r1, 0;
        again: ld.shared.u32 %r0, [%cell]; add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 1100; @%p1 bra again;
    """
    fault(body + FILL, rf"the read by block \(0, 0, 0\), thread \(1, 0, 0\) at line {line_of(body, '@%p0 ld')}")


def test_a_named_barrier_orders_only_its_own_warps():
    body = "shr.u32 %r2, %t, 6;" + FILL + "bar.sync %r2, 64; xor.b32 %r1, %cell, {}; ld.shared.u32 %r0, [%r1];"
    run(body.format(128), block=128)
    fault(body.format(256), "shared-memory race", block=128)


COPY = "cp.async.ca.shared.global [%cell], [%own], 4;"
COMMIT = "cp.async.commit_group;"


@pytest.mark.parametrize(
    "between", ["", COMMIT, "cp.async.wait_group 0;", COMMIT + "cp.async.wait_group 1;", COMMIT + "bar.sync 0;"]
)
def test_a_copy_must_be_committed_and_waited_for(between):
    fault(f"{COPY} {between} ld.shared.u32 %r0, [%cell];", "read of a copy not yet waited for")


@pytest.mark.parametrize("wait", ["cp.async.wait_all;", COMMIT + COMMIT + "cp.async.wait_group 1;"])
def test_another_threads_copy_needs_its_wait_and_then_a_barrier(wait):
    read = NEIGHBOUR + "ld.shared.u32 %r0, [%r1];" + STORE
    assert run(f"{COPY} {wait} bar.sync 0; {read}", np.arange(32, dtype=np.int32)).tolist() == [
        i ^ 1 for i in range(32)
    ]
    fault(f"{COPY} bar.sync 0; {wait} {read}", "shared-memory race")


def test_a_short_copy_reads_only_its_source_size_and_fills_with_zeros():
    body = """mad.wide.u32 %d0, %t, 4, %g1; mad.lo.s32 %r1, %t, -4, 6; max.s32 %r1, %r1, 0; min.s32 %r1, %r1, 4;
        cp.async.ca.shared.global [%cell], [%d0], 4, %r1; cp.async.wait_all; ld.shared.u32 %r0, [%cell];"""
    out = run(body + STORE, np.ones(32, np.int32), np.arange(1, 7, dtype=np.uint8))
    assert out.view(np.uint8).tolist() == [1, 2, 3, 4, 5, 6] + [0] * 122
