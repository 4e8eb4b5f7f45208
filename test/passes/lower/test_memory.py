"""Loads, stores, atomics and allocations, in every space and at every width."""

import re

import ml_dtypes
import numpy as np
import pytest

import vyre_dialect
from support.kernels import launched, lowered, run, small_integers
from support.toolchain import assemble
from vyre_dialect.runtime.calls.scalars import scalar_type


def opcodes(ptx: str, prefix: str) -> set[str]:
    return set(re.findall(rf"\b{re.escape(prefix)}[\w.]*", ptx))


@pytest.mark.parametrize(
    ("type", "length", "columns", "access"),
    [
        ("f16", 8, 8, "v4.b32"),
        ("f16", 16, 16, "v4.b32"),
        ("f16", 4, 6, "b32"),
        ("f16", 3, 3, "b16"),
        ("f32", 4, 5, "b32"),
        ("f64", 2, 2, "v2.b64"),
        ("i8", 2, 2, "b16"),
        ("i8", 5, 7, "u8"),
        ("i4", 8, 8, "b32"),
        ("i4", 2, 2, "u8"),
        ("i4", 4, 5, "u8"),
        ("i1", 4, 4, "u8"),
    ],
)
def test_vectors_move_as_wide_as_their_alignment_allows(type, length, columns, access):
    buffer, vector = f"memref<32x{columns}x{type}>", f"vector<{length}x{type}>"
    body = f"""
    %line = vector.load %in[%t, %c0] : {buffer}, {vector}
    %first = vector.extract %line[0] : {type} from {vector}
    %changed = vector.insert %first, %line[{length - 1}] : {type} into {vector}
    vector.store %changed, %out[%t, %c0] : {buffer}, {vector}"""
    program = lowered(launched(f"%in: {buffer}, %out: {buffer}", body))
    assemble(program.ptx)
    assert opcodes(program.ptx, "ld.global") == {f"ld.global.nc.{access}"}
    source, old = (small_integers((32, columns), scalar_type(type).dtype, seed) for seed in range(2))
    expected = np.concatenate([source[:, : length - 1], source[:, :1], old[:, length:]], axis=1)
    np.testing.assert_array_equal(run(program, source, old)[1], expected)


def shifted_copy(offset: str, attributes: str = "") -> str:
    """Copies lines of 4 at %at, which `offset` makes of %n, through shared memory."""
    body = f"""
    %stage = memref.alloc() : memref<200xf32, 3>
    %line = arith.muli %t, %c4 : index
    {offset}
    %at = arith.addi %line, %shift : index
    %x = vector.load %in[%at] {attributes} : memref<200xf32>, vector<4xf32>
    vector.store %x, %stage[%at] {attributes} : memref<200xf32, 3>, vector<4xf32>
    gpu.barrier
    %y = vector.load %stage[%at] {attributes} : memref<200xf32, 3>, vector<4xf32>
    vector.store %y, %out[%at] {attributes} : memref<200xf32>, vector<4xf32>"""
    return launched("%in: memref<200xf32>, %out: memref<200xf32>, %n: index", body)


@pytest.mark.parametrize(
    ("offset", "attributes", "shift", "access"),
    [
        ("%shift = arith.muli %n, %c1 : index", "", 3, "b32"),
        ("%shift = arith.muli %n, %c2 : index", "", 6, "v2.b32"),
        ("%shift = arith.muli %n, %c4 : index", "", 12, "v4.b32"),
        ("%shift = arith.addi %n, %c3 : index", "{alignment = 4}", 6, "b32"),
        ("%m = arith.muli %n, %n : index\n%shift = arith.addi %m, %n : index", "{alignment = 8}", 12, "v2.b32"),
        ("%m = arith.muli %n, %n : index\n%shift = arith.addi %m, %n : index", "{alignment = 16}", 12, "v4.b32"),
        (
            "%f = memref.load %in[%n] : memref<200xf32>\n%i = arith.fptosi %f : f32 to i32\n"
            "%shift = arith.index_cast %i : i32 to index",
            *("", 3, "b32"),
        ),
    ],
)
def test_only_proven_or_declared_alignment_is_assumed(offset, attributes, shift, access):
    program = vyre_dialect.compile(shifted_copy(offset, attributes))
    assert opcodes(program.ptx, "st.") == {f"st.shared.{access}", f"st.global.{access}"}
    x = np.arange(200, dtype=np.float32)
    np.testing.assert_array_equal(run(program, x, np.zeros_like(x), 3)[1], x * (x >= shift) * (x < shift + 128))


def test_a_declared_alignment_is_a_power_of_two():
    with pytest.raises(vyre_dialect.CompileError, match="the alignment is 12 : i64; give a number of bytes"):
        vyre_dialect.compile(shifted_copy("%shift = arith.muli %n, %c1 : index", "{alignment = 12}"))


def test_bitcasts_and_run_time_positions():
    body = """
    %wide = vector.load %in[%t, %c0] : memref<32x2xi64>, vector<2xi64>
    %bytes = vector.bitcast %wide : vector<2xi64> to vector<16xi8>
    %from = arith.remui %t, %c16 : index
    %to = arith.divui %t, %c2 : index
    %byte = vector.extract %bytes[%from] : i8 from vector<16xi8>
    %changed = vector.insert %byte, %bytes[%to] : i8 into vector<16xi8>
    %doubled = arith.addi %changed, %changed : vector<16xi8>
    %back = vector.bitcast %doubled : vector<16xi8> to vector<2xi64>
    vector.store %back, %in[%t, %c0] : memref<32x2xi64>, vector<2xi64>"""
    data = np.random.default_rng(0).integers(0, 256, (32, 16), np.uint8)
    (got,) = run(lowered(launched("%in: memref<32x2xi64>", body)), data.view(np.int64))
    lanes = np.arange(32)
    data[lanes, lanes // 2] = data[lanes, lanes % 16]
    np.testing.assert_array_equal(got.view(np.uint8), data * 2)


def test_strided_and_dynamic_buffers():
    source = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    body = f"""
    %columns = memref.dim %in, %c1 : {source}
    %zero = arith.constant 0.0 : f32
    %total = scf.for %j = %c1 to %columns step %c2 iter_args(%sum = %zero) -> f32 {{
      %x = memref.load %in[%t, %j] : {source}
      %next = arith.addf %sum, %x : f32
      scf.yield %next : f32
    }}
    memref.store %total, %out[%t] : memref<32xf32>"""
    program, whole = (
        lowered(launched(f"%in: {source}, %out: memref<32xf32>", body)),
        small_integers((30, 70), np.float32),
    )
    view, out = whole.T[4:68:2, 3::3], np.zeros(32, np.float32)
    program(view, out, device="sim")
    np.testing.assert_array_equal(out, view[:, 1::2].sum(1))


@pytest.mark.parametrize("rows", ["5242880", "?"])
def test_offsets_past_32_bits(rows):
    type_ = f"memref<{rows}x1024xi8>"
    body = f"""
    %one = arith.constant 1 : i8
    %first = arith.muli %t, %c163840 : index
    scf.for %i = %c0 to %c163840 step %c81920 {{
      %row = arith.addi %first, %i : index
      memref.store %one, %big[%row, %t] : {type_}
    }}
    memref.store %one, %big[%c5242879, %t] : {type_}"""
    big = np.zeros((5242880, 1024), np.int8)  # its pages exist only once they are touched
    lowered(launched(f"%big: {type_}", body))(big, device="sim")
    assert big[np.arange(64) * 81920, np.arange(64) // 2].all()
    assert big[-1, :32].all()


def test_a_stage_after_a_small_allocation_is_aligned_and_spares_it():
    stage = "memref<32x64xf16, #vyre.arrangement<swizzled>, 3>"
    body = f"""
    %flag = memref.alloc() : memref<1xi32, 3>
    %stage = vyre.stage : {stage}
    %mark = arith.constant 77 : i32
    memref.store %mark, %flag[%c0] : memref<1xi32, 3>
    scf.for %j = %c0 to %c64 step %c8 {{
      vyre.async_copy 8 from %in[%t, %j] to %stage[%t, %j] : memref<32x64xf16> -> {stage}
    }}
    vyre.async_commit
    vyre.async_wait 0
    gpu.barrier
    %x = memref.load %stage[%c9, %t] : {stage}
    memref.store %x, %row[%t] : memref<32xf16>
    %kept = memref.load %flag[%c0] : memref<1xi32, 3>
    memref.store %kept, %marks[%t] : memref<32xi32>"""
    program = lowered(launched("%in: memref<32x64xf16>, %row: memref<32xf16>, %marks: memref<32xi32>", body))
    assert f"{1024 + 4096} bytes of dynamic shared memory" in program.ptx
    source = np.arange(32 * 64, dtype=np.float16).reshape(32, 64)
    _, row, marks = run(program, source, np.zeros(32, np.float16), np.zeros(32, np.int32))
    assert (row.tolist(), set(marks)) == (source[9, :32].tolist(), {77})


@pytest.mark.parametrize("valid", ["arith.subi %t, %c10", "arith.select %is_late, %c8, %c0"])
def test_copies_zero_what_is_not_valid(valid):
    body = f"""
    %stage = vyre.stage : memref<32x8xf16, #vyre.arrangement<padded>, 3>
    %is_late = arith.cmpi sgt, %t, %c10 : index
    %valid = {valid} : index
    vyre.async_copy 8 from %x[%t, %c0] to %stage[%t, %c0] valid %valid
        : memref<32x8xf16> -> memref<32x8xf16, #vyre.arrangement<padded>, 3>
    vyre.async_commit
    vyre.async_wait 0
    %line = vector.load %stage[%t, %c0] : memref<32x8xf16, #vyre.arrangement<padded>, 3>, vector<8xf16>
    vector.store %line, %x[%t, %c0] : memref<32x8xf16>, vector<8xf16>"""
    program = lowered(launched("%x: memref<32x8xf16>", body))
    assemble(program.ptx)
    counts = np.arange(32) - 10 if "subi" in valid else (np.arange(32) > 10) * 8
    np.testing.assert_array_equal(run(program, np.ones((32, 8), np.float16))[0], np.arange(8) < counts[:, None])


@pytest.mark.parametrize("type", ["i4", "i32"])
def test_local_buffers_are_private(type):
    body = f"""
    %mine = memref.alloca() : memref<8x{type}>
    %zeros = arith.constant dense<0> : vector<8x{type}>
    vector.store %zeros, %mine[%c0] : memref<8x{type}>, vector<8x{type}>
    %place = arith.remui %t, %c8 : index
    %three = arith.constant 3 : {type}
    memref.store %three, %mine[%place] : memref<8x{type}>
    %old = memref.atomic_rmw addi %three, %mine[%c1] : ({type}, memref<8x{type}>) -> {type}
    %x = memref.load %mine[%c1] : memref<8x{type}>
    memref.store %x, %out[%t] : memref<32x{type}>"""
    program = lowered(launched(f"%out: memref<32x{type}>", body))
    assemble(program.ptx)
    assert run(program, np.zeros(32, scalar_type(type).dtype))[0].tolist() == [3, 6, 3, 3, 3, 3, 3, 3] * 4


INTEGER_KINDS = {
    "addi": np.add,
    "muli": np.multiply,
    "maxs": np.maximum,
    "mins": np.minimum,
    "ori": np.bitwise_or,
    "andi": np.bitwise_and,
}
FLOAT_KINDS = {"addf": np.add, "mulf": np.multiply, "maximumf": np.maximum, "minnumf": np.minimum}


@pytest.mark.parametrize("type", ["i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"])
def test_atomics_lose_no_update(type):
    kinds, dtype = INTEGER_KINDS if type[0] == "i" else FLOAT_KINDS, scalar_type(type).dtype
    cells = f"memref<{len(kinds)}x8x{type}>"
    body = f"%x = memref.load %in[%t] : memref<64x{type}>\n%j = arith.remui %t, %c8 : index\n" + "\n".join(
        f"%old{n} = memref.atomic_rmw {kind} %x, %cells[%c{n}, %j] : ({type}, {cells}) -> {type}"
        for n, kind in enumerate(kinds)
    )
    program = lowered(launched(f"%in: memref<64x{type}>, %cells: {cells}", body, threads=64), "sm_70")
    assemble(program.ptx)
    values = np.random.default_rng(0).choice([-2, -1, 1, 2], 64)
    got = run(program, values.astype(dtype), np.ones((len(kinds), 8), dtype))[1]
    expected = [combine.reduce(values.reshape(8, 8), initial=1) for combine in kinds.values()]
    np.testing.assert_array_equal(got, np.array(expected).astype(dtype))


def test_scalar_arguments_of_every_width():
    values = {"i1": True, "i8": -3, "i16": -300, "f16": 1.5, "bf16": -2.5, "f8E4M3FN": 0.5, "f32": 0.25, "f64": 1e300}
    signature = ", ".join(f"%x{n}: {type_}, %out{n}: memref<{type_}>" for n, type_ in enumerate(values))
    body = "\n".join(f"memref.store %x{n}, %out{n}[] : memref<{type_}>" for n, type_ in enumerate(values))
    program = lowered(launched(signature, body, threads=1))
    assemble(program.ptx)
    arguments = [each for type_, value in values.items() for each in (value, np.zeros((), scalar_type(type_).dtype))]
    assert [out.item() for out in run(program, *arguments)[1::2]] == list(values.values())


def test_packed_halves_compute_in_pairs():
    body = """
    %x = vector.load %in[%t, %c0] : memref<32x4xf32>, vector<4xf32>
    %halves = arith.truncf %x : vector<4xf32> to vector<4xf16>
    %squares = arith.mulf %halves, %halves : vector<4xf16>
    %wide = arith.extf %squares : vector<4xf16> to vector<4xf32>
    %brains = arith.truncf %wide : vector<4xf32> to vector<4xbf16>
    vector.store %brains, %out[%t, %c0] : memref<32x4xbf16>, vector<4xbf16>"""
    program = lowered(launched("%in: memref<32x4xf32>, %out: memref<32x4xbf16>", body))
    assert opcodes(program.ptx, "cvt.rn") | opcodes(program.ptx, "mul.rn") == {
        "cvt.rn.f16x2.f32",
        "cvt.rn.bf16x2.f32",
        "mul.rn.f16x2",
    }
    x = np.random.default_rng(0).standard_normal((32, 4), np.float32)
    expected = np.square(np.float16(x)).astype(np.float32).astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(run(program, x, np.zeros_like(expected))[1], expected)
