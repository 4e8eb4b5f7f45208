from math import isnan

from vyre_dialect.runtime.analysis.sass import parse_listing

LISTING = """
  .section .text.kernel,"ax",@progbits
.L_tile:
  /*0000*/ HMMA.16816.F32 R0, R4, R8, RZ ;
.L_k:
  /*0010*/ LDSM.16.M88.4 R4, [R2] ;
  /*0020*/ @!P0 BRA `(.L_retry) ;
.L_ready:
  /*0030*/ HMMA.16816.F32 R0, R4, R8, R0 ;
  /*0040*/ IMMA.16832.S8.S8 R12, R4.ROW, R10.COL, R12 ;
  /*0050*/ HMMA.16816.F32 RZ, RZ, RZ, RZ ;
  /*0060*/ @P1 BRA `(.L_k) ;
  /*0070*/ @P2 BRA `(.L_tile) ;
  /*0080*/ EXIT ;
.L_retry:
  /*0090*/ @!P0 BRA `(.L_retry) ;
  /*00a0*/ BRA `(.L_ready) ;
"""


def test_the_main_loop_is_the_inner_one_without_its_retry_path():
    loop = parse_listing(LISTING)["kernel"].main_loop()
    assert loop.by_opcode == {"LDSM": 1, "BRA": 2, "HMMA": 2, "IMMA": 1}
    assert loop.flops == 2 * 16 * 8 * (16 + 32)
    assert loop.others_per_mflop == 4 / loop.flops * 1e6


def test_a_tcgen05_mma_has_the_shape_of_its_descriptor():
    def loop(first, opcode="UTCHMMA"):
        lines = [first, "UMOV UR13, UR4", f"{opcode} gdesc[UR8], gdesc[UR6], tmem[UR5], idesc[UR13]", "@P0 BRA `(.L)"]
        listing = "\n".join([".section .text.kernel", ".L:", *(f"/*0000*/ {line} ;" for line in lines)])
        return parse_listing(listing)["kernel"].main_loop()

    assert loop("UMOV UR4, 0x8040490").flops == 2 * 128 * 16 * 16
    assert loop("UMOV UR4, 0x8040910").flops == 2 * 128 * 16 * 8  # tf32
    assert loop("UMOV UR4, 0x10210010", "UTCQMMA.2CTA").flops == 2 * 256 * 128 * 32
    assert isnan(loop("R2UR UR4, R2").others_per_mflop)
