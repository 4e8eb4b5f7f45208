"""Inlines every call."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.normalize.aside import SHARED
from vyre_dialect.passes.normalize.rewriting import copy_body, erase, functions_of, replace
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.upstream.limits import MAX_INLINED_OPS, MAX_NESTING
from vyre_dialect.upstream.symbols import Symbols
from vyre_dialect.upstream.verify import verify_module


def normalize(module: ModuleOp) -> None:
    plan = _Plan(module)
    for function in functions_of(module):
        plan.measure(function, [])
    for call, callee in plan.calls:
        replace(call, copy_body(Builder(call), callee.regions[0].block, call.operands))
    for callee in dict.fromkeys(callee for _, callee in plan.calls):
        is_private = callee.get_attr_or_prop("sym_visibility") == StringAttr("private")
        if (is_private and SHARED not in callee.attributes) or callee.parent_op() is not module:
            erase(callee)
    verify_module(module)  # for the limit on nesting


class _Plan:
    """Orders the calls so that a function has none left when it is copied, and checks the limits before any work."""

    def __init__(self, module: ModuleOp) -> None:
        self.calls: list[tuple[func.CallOp, Operation]] = []
        self._symbols = Symbols()
        self._sizes: dict[Operation, int] = {}
        self._budget = MAX_INLINED_OPS

    def measure(self, function: Operation, callers: list[Operation]) -> int:
        if function not in self._sizes:
            self._sizes[function] = sum(self._size(op, [*callers, function]) for op in function.walk())
        return self._sizes[function]

    def _size(self, op: Operation, callers: list[Operation]) -> int:
        if not isinstance(op, func.CallOp):
            return 1
        callee = self._callee(op, callers)
        size = self.measure(callee, callers)
        self._budget -= size
        if self._budget < 0:
            raise error_at(op, f"inlining the calls makes more than the limit of {MAX_INLINED_OPS} ops")
        self.calls.append((op, callee))
        return size

    def _callee(self, call: func.CallOp, callers: list[Operation]) -> Operation:
        callee = self._symbols.lookup(call, call.callee)
        assert callee is not None
        if callee in callers:  # among the functions of a gpu.module
            raise error_at(call, f"func.call: {call.callee} is recursive, and calls are inlined; write it as a loop")
        if len(callers) >= MAX_NESTING:
            raise error_at(call, f"calls are nested deeper than the limit of {MAX_NESTING} levels")
        return callee
