"""Assertions in kernels. A thread that fails one writes its number where the host can still read it, and traps.

CUDA's own `__assertfail` would not tell the host which one failed, and a kernel that calls it loses the overlap of
its `wgmma`s.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FileLineColLoc, IntAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation

from vyre_dialect.ir import assertions
from vyre_dialect.ir.base import number
from vyre_dialect.passes.lower.emission.code import PREDICATE
from vyre_dialect.passes.lower.emission.lowering import Lowering, Rule
from vyre_dialect.passes.lower.outlining.kernels import Kernel

FAILURE_WORD = "failure word"  # what the address in the kernel's last parameter is bound as


def number_assertions(module: ModuleOp, kernels: Sequence[Kernel]) -> None:
    numbers: dict[tuple[str, object], int] = {}
    table: list[DictionaryAttr] = []
    for op in (op for kernel in kernels for op in kernel.op.walk() if assertions.is_assertion(op)):
        message, place = key = assertions.message_of(op), assertions.place_of(op)
        if key not in numbers:
            entry: dict[str, Attribute] = {"message": StringAttr(message)}
            if place:
                entry["place"] = FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))
            table.append(DictionaryAttr(entry))
            numbers[key] = len(table)
        op.attributes[assertions.NUMBER] = number(numbers[key])
    if table:
        module.attributes[assertions.KERNEL_ASSERTIONS] = ArrayAttr(table)


def _assert(lowering: Lowering, op: Operation) -> None:
    emit, holds = lowering.emit, lowering.scalar(op.operands[0])
    if isinstance(holds, int) and holds:
        return
    end, word = emit.new_label("holds"), lowering.bound(FAILURE_WORD)
    with emit.scope() as failure:
        with emit.guarded(emit.pure("setp.ne.u64", PREDICATE, word, 0)):
            emit.effect("st.volatile.u32", word, assertions.number_of(op), syntax="[{}], {}")
        emit.effect("membar.sys")
        emit.effect("trap")
    emit.branch(end, holds)
    emit.code.extend(failure)
    emit.label(end)


RULES: dict[str, Rule] = {"cf.assert": _assert}
