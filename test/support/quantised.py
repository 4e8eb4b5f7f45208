"""Products with quantised weights, in the packings and spellings that checkpoints have, with their exact results."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f8E4M3FN": ml_dtypes.float8_e4m3fn}
_AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]
TABLE = np.array([-8, -6, -4, -3, -2, -1.5, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6, 8])


def _words(q, axis, count, dtype, order=None):
    """`count` neighbours along `axis` in each word; `order` says which lies in each field."""
    fields = np.moveaxis(q % 16, axis, -1).reshape(q.shape[1 - axis], -1, count)[..., order or slice(None)]
    words = (fields.astype(np.uint64) << (4 * np.arange(count, dtype=np.uint64))).sum(-1)
    return np.ascontiguousarray(np.moveaxis(words, -1, axis)).astype(dtype)


def _nibble(place, word, shift, signed=False):
    extract = (
        "%up = arith.subi %c28, %shift : i32\n%top = arith.shli %word, %up : i32\n%q = arith.shrsi %top, %c28 : i32"
        if signed
        else f"%low = arith.shrui %word, %shift : {word}\n%q = arith.andi %low, %c15 : {word}"
    )
    return f"""%word = affine.load %W[{place}] : WEIGHTS
        %bits = affine.apply affine_map<(j, k) -> ({shift})>(%j, %k)
        %shift = arith.index_cast %bits : index to {word}
        %c15 = arith.constant 15 : {word}
        %c28 = arith.constant 28 : {word}
        {extract}"""


_SELECTED = """%word = affine.load %W[%j, %k floordiv 2] : WEIGHTS
        %odd = affine.apply affine_map<(k) -> (k mod 2)>(%k)
        %c0 = arith.constant 0 : index
        %c4 = arith.constant 4 : i8
        %c15 = arith.constant 15 : i8
        %is_even = arith.cmpi eq, %odd, %c0 : index
        %low = arith.andi %word, %c15 : i8
        %high = arith.shrui %word, %c4 : i8
        %q = arith.select %is_even, %low, %high : i8"""


def _halves(q):
    blocks = q.reshape(len(q), -1, 2, 16)
    return (blocks[:, :, 0] | blocks[:, :, 1] << 4).reshape(len(q), -1).astype(np.uint8)


# The type in memory, that of %q and its least value, the code that gives %q, and the array for n by k values.
PACKINGS = {
    "i4": ("i4", "i4", 0, "%q = affine.load %W[%j, %k] : WEIGHTS", lambda q: q.astype(ml_dtypes.uint4)),
    "signed i4": ("i4", "i4", -8, "%q = affine.load %W[%j, %k] : WEIGHTS", lambda q: q.astype(ml_dtypes.int4)),
    "i4 kn": ("i4", "i4", 0, "%q = affine.load %W[%k, %j] : WEIGHTS", lambda q: q.T.astype(ml_dtypes.uint4, "C")),
    "i8": ("i8", "i8", -128, "%q = affine.load %W[%j, %k] : WEIGHTS", lambda q: q.astype(np.int8)),
    "u8 kn": ("i8", "i8", 0, "%q = affine.load %W[%k, %j] : WEIGHTS", lambda q: q.T.astype(np.uint8, "C")),
    "bytes": ("i8", "i8", 0, _nibble("%j, %k floordiv 2", "i8", "k mod 2 * 4"), lambda q: _words(q, 1, 2, np.uint8)),
    "high first": ("i8", "i8", 0, _nibble("%j, %k floordiv 2", "i8", "4 - k mod 2 * 4"),
                   lambda q: _words(q, 1, 2, np.uint8, [1, 0])),
    "selected": ("i8", "i8", 0, _SELECTED, lambda q: _words(q, 1, 2, np.uint8)),
    "halves": ("i8", "i8", 0, _nibble("%j, %k floordiv 32 * 16 + %k mod 16", "i8", "k mod 32 floordiv 16 * 4"),
               _halves),
    "words": ("i32", "i32", -8, _nibble("%j, %k floordiv 8", "i32", "k mod 8 * 4", signed=True),
              lambda q: _words(q, 1, 8, np.uint32).view(np.int32)),
    "gptq": ("i32", "i32", 0, _nibble("%k floordiv 8, %j", "i32", "k mod 8 * 4"),
             lambda q: _words(q.T, 0, 8, np.uint32).view(np.int32)),
    "awq": ("i32", "i32", 0, _nibble("%k, %j floordiv 8", "i32", "j mod 2 * 16 + j mod 8 floordiv 2 * 4"),
            lambda q: _words(q.T, 1, 8, np.uint32, _AWQ_ORDER).view(np.int32)),
    "fp8": ("f8E4M3FN", "f8E4M3FN", -8, "%q = affine.load %W[%j, %k] : WEIGHTS",
            lambda q: q.astype(FLOATS["f8E4M3FN"])),
}  # fmt: skip


@dataclass(frozen=True)
class Quantised:
    """Y = X * ((W - Z) * S)^T. `work` is the type that weights are scaled in; `zero` says how Z is taken off."""

    packing: str = "i4"
    size: tuple[int, int, int] = (16, 64, 256)
    group: int = 128
    element: str = "f16"
    work: str = ""
    zero: str = "float"  # or "integer", "constant", "table" or "none"
    any_m: bool = False

    def build(self):
        """The program, its arguments, and what the last of those must become."""
        (m, n, k), rng, work = self.size, np.random.default_rng(0), self.work or self.element
        stored, integer, least, unpack, pack = PACKINGS[self.packing]
        count, groups = 256 if self.packing in ("i8", "u8 kn") else 16, -(-k // self.group)
        q, z = (rng.integers(least, least + count, shape) for shape in ((n, k), (n, groups)))
        x, s = rng.integers(-3, 4, (m, k)), rng.choice([0.5, 1, -1, 2], (groups, n))
        z = z if self.zero in ("float", "integer") else np.full_like(z, 8 * (self.zero == "constant"))
        values = TABLE[q] if self.zero == "table" else q - z.repeat(self.group, 1)[:, :k]
        weights = (values * s.T.repeat(self.group, 1)[:, :k]).astype(FLOATS[work]).astype(float)
        arrays = [x.astype(FLOATS[self.element]), pack(q), z.astype(np.int8 if least else np.uint8)]
        arrays += [s.astype(FLOATS[work]), TABLE.astype(FLOATS[work]), np.zeros((m, n), np.float32)]
        rows, sign = "?" if self.any_m else m, "s" if least else "u"
        widened = f"arith.ext{sign}i %q : {integer} to i32" if integer != "i32" else None
        wide, unpack = ("%wide", f"{unpack}\n%wide = {widened}") if widened and integer[0] == "i" else ("%q", unpack)
        converted = f"arith.{'extf' if integer[0] == 'f' else sign + 'itofp'} %q : {integer} to {work}"
        centred = {
            "float": f"%f = {converted}\n%g = arith.{sign}itofp %z : i8 to {work}\n%d = arith.subf %f, %g : {work}",
            "integer": f"%g = arith.ext{sign}i %z : i8 to i32\n%e = arith.subi {wide}, %g : i32\n"
            f"%d = arith.sitofp %e : i32 to {work}",
            "constant": f"%f = {converted}\n%g = arith.constant 8.0 : {work}\n%d = arith.subf %f, %g : {work}",
            "table": f"%e = arith.index_cast {wide} : i32 to index\n%d = memref.load %T[%e] : memref<16x{work}>",
            "none": f"%d = {converted}",
        }[self.zero]
        x_type, y_type = f"memref<{rows}x{k}x{self.element}>", f"memref<{rows}x{n}xf32>"
        z_type, s_type = f"memref<{n}x{groups}xi8>", f"memref<{groups}x{n}x{work}>"
        text = f"""func.func @main(%X: {x_type}, %W: WEIGHTS, %Z: {z_type}, %S: {s_type},
    %T: memref<16x{work}>, %Y: {y_type}) {{
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : index
  %m = memref.dim %X, %first : {x_type}
  affine.for %i = 0 to %m {{
    affine.for %j = 0 to {n} {{
      %sum = affine.for %k = 0 to {k} iter_args(%acc = %zero) -> (f32) {{
        %x = affine.load %X[%i, %k] : {x_type}
        %z = affine.load %Z[%j, %k floordiv {self.group}] : {z_type}
        %s = affine.load %S[%k floordiv {self.group}, %j] : {s_type}
        {unpack}
        {centred}
        %w = arith.mulf %d, %s : {work}
        %left = arith.extf %x : {self.element} to f32
        {f"%right = arith.extf %w : {work} to f32" if work != "f32" else ""}
        %next = math.fma %left, {"%w" if work == "f32" else "%right"}, %acc : f32
        affine.yield %next : f32
      }}
      affine.store %sum, %Y[%i, %j] : {y_type}
    }}
  }}
  return
}}"""
        shape = "x".join(map(str, arrays[1].shape))
        return text.replace("WEIGHTS", f"memref<{shape}x{stored}>"), arrays, x @ weights.T
