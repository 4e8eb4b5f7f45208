"""The number formats that tensor cores read and write."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Element:
    name: str  # as PTX spells it
    mlir: str
    dtype: str  # in numpy or ml_dtypes
    bits: int
    is_float: bool = True
    is_unsigned: bool = False

    def __str__(self) -> str:
        return self.name

    @property
    def storage_bits(self) -> int:
        """The room that one value takes in a memref: 6-bit values fill a byte."""
        return 8 if self.bits == 6 else self.bits


F64 = Element("f64", "f64", "float64", 64)
F32 = Element("f32", "f32", "float32", 32)
TF32 = Element("tf32", "tf32", "float32", 32)
F16 = Element("f16", "f16", "float16", 16)
BF16 = Element("bf16", "bf16", "bfloat16", 16)
E4M3 = Element("e4m3", "f8E4M3FN", "float8_e4m3fn", 8)
E5M2 = Element("e5m2", "f8E5M2", "float8_e5m2", 8)
E3M2 = Element("e3m2", "f6E3M2FN", "float6_e3m2fn", 6)
E2M3 = Element("e2m3", "f6E2M3FN", "float6_e2m3fn", 6)
E2M1 = Element("e2m1", "f4E2M1FN", "float4_e2m1fn", 4)
UE8M0 = Element("ue8m0", "f8E8M0FNU", "float8_e8m0fnu", 8, is_unsigned=True)
UE4M3 = Element("ue4m3", "f8E4M3FN", "float8_e4m3fn", 8, is_unsigned=True)  # e4m3 whose sign bit is ignored
S32 = Element("s32", "i32", "int32", 32, is_float=False)
S8 = Element("s8", "i8", "int8", 8, is_float=False)
U8 = Element("u8", "ui8", "uint8", 8, is_float=False, is_unsigned=True)
S4 = Element("s4", "i4", "int4", 4, is_float=False)
U4 = Element("u4", "ui4", "uint4", 4, is_float=False, is_unsigned=True)

FP8 = (E4M3, E5M2)
MINIFLOATS = (*FP8, E3M2, E2M3, E2M1)
ELEMENTS = {e.name: e for e in (F64, F32, TF32, F16, BF16, *MINIFLOATS, UE8M0, UE4M3, S32, S8, U8, S4, U4)}

# Where a value's lowest bit lies when an MMA gives it a whole byte.
BYTE_CONTAINER_SHIFT = {E4M3: 0, E5M2: 0, E3M2: 0, E2M3: 0, E2M1: 2}

# The wider operand types that hold every value of a type, narrowest first.
EXACT_WIDENINGS = {
    S4: (S8, F16, BF16, TF32, F64),
    U4: (U8, F16, BF16, TF32, F64),
    **dict.fromkeys((S8, U8, *MINIFLOATS), (F16, BF16, TF32, F64)),
    **dict.fromkeys((F16, BF16), (TF32, F64)),
    F32: (F64,),
}
