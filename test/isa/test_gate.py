import pytest

from vyre_dialect import CompileError, capabilities, gate
from vyre_dialect.isa.gate import Fallback


@pytest.mark.parametrize(
    ("path", "arch", "selected", "instruction"),
    [
        ("f16-m16n8k16", "sm_80", "f16-m16n8k16", "mma.sync.m16n8k16"),
        ("f16", "sm_75", "f16-m16n8k8", "mma.sync.m16n8k8"),
        ("f16", "sm_70", "wmma-f16-m16n16k16", "wmma.m16n16k16"),
        ("tf32-m16n8k4", "sm_86", "tf32-m16n8k4", "mma.sync.m16n8k4.tf32"),
        ("u8.s8", "sm_80", "u8.s8-m16n8k32", "mma.sync.m16n8k32.u8.s8"),
        ("i8", "sm_75", "s8-m8n8k16", "mma.sync.m8n8k16.s8"),
        ("e2m1.e3m2", "sm_121a", "e2m1.e3m2-m16n8k32", "mma.sync.m16n8k32.e2m1.e3m2"),
        ("wgmma-bf16-m64n128k16", "sm_90a", "wgmma-bf16-m64n128k16", "wgmma.m64n128k16.bf16"),
    ],
)
def test_selects(path, arch, selected, instruction):
    decision = gate(path, capabilities(arch))
    assert (decision.selected, decision.instruction_class, decision.reason) == (selected, instruction, None)
    assert gate(decision.selected, arch).form == decision.form


@pytest.mark.parametrize(
    ("path", "target", "kind", "message"),
    [
        ("cooperative", ["sm_80"], Fallback.COOPERATIVE_REQUESTED, "asked for"),
        ("f16-m16n8k16", ["metal"], Fallback.BACKEND_LOWERS_NO_MMA, "metal back end lowers no MMA"),
        ("f16-m16n8k16", ["sm_75"], Fallback.TARGET_LACKS_INSTRUCTION, "m16n8k16 requires sm_80+, target is sm_75"),
        ("f16", ["sm_75", "GeForce GTX 1660"], Fallback.TARGET_LACKS_INSTRUCTION, "no tensor cores"),
        ("e2m1", ["sm_120"], Fallback.TARGET_LACKS_INSTRUCTION, "requires sm_120a or sm_120f"),
        ("wgmma-f16", ["sm_100a"], Fallback.TARGET_LACKS_INSTRUCTION, "requires sm_90a"),
        ("f32", ["sm_80"], Fallback.F32_STAYS_F32, "tf32=true"),
        ("f16.bf16", ["sm_80"], Fallback.NO_INSTRUCTION_FOR_TYPES, "f16.bf16"),
        ("f16-m16n8k32", ["sm_90"], Fallback.NO_INSTRUCTION_FOR_TYPES, "m16n8k32"),
    ],
)
def test_falls_back(path, target, kind, message):
    decision = gate(path, capabilities(*target))
    assert (decision.selected, decision.form, decision.reason.kind) == ("cooperative", None, kind)
    assert message in decision.reason.message


@pytest.mark.parametrize("path", ["", "f17", "f16-m16", "F16 m16n8k16"])
def test_refuses_unknown_paths(path):
    with pytest.raises(CompileError, match="unknown path"):
        gate(path, "sm_80")
