"""ptxas and nvdisasm for tests, which skip where NVIDIA's wheels do not exist."""

import pytest

from vyre_dialect.runtime.analysis import assembler
from vyre_dialect.runtime.analysis.assembler import Assembly, Resources
from vyre_dialect.runtime.analysis.sass import Loop, parse_listing


def assemble(ptx: str, arch: str | None = None) -> Assembly:
    """Fails on an error from ptxas. PTX for sm_70 is assembled for sm_75."""
    if not (assembler.find_tool("ptxas") and assembler.find_tool("nvdisasm")):
        pytest.skip("ptxas and nvdisasm are not installed")
    return assembler.assemble(ptx, arch)


def assemble_to_tensor_instructions(ptx: str, forms: dict) -> Assembly:
    """Checks the kernel of each function in `forms`, which gives its MMA form."""
    assembly = assemble(ptx)
    assert not assembly.warnings
    listing = parse_listing(assembly.sass)
    for name, form in forms.items():
        assert any(instruction.is_tensor for instruction in listing[f"{name}_kernel"].code), form.name
    return assembly


def tensor_instructions(ptx: str) -> set[str]:
    """The mnemonics of the tensor instructions in the machine code, such as HMMA.16816.F32."""
    functions = parse_listing(assemble(ptx).sass).values()
    return {instruction.mnemonic for function in functions for instruction in function.code if instruction.is_tensor}


def main_loop(ptx: str) -> tuple[Loop, Resources]:
    """The hottest loop and what its kernel uses. Fails if ptxas warns."""
    assembly = assemble(ptx)
    assert not assembly.warnings
    found = assembly.main_loop()
    assert found, "no loop holds a multiply-add"
    return found[1], assembly.resources[found[0]]
