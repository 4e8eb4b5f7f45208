"""Branches and loops, over any values: where paths meet, each variable takes a form that suits all of them."""

from collections.abc import Callable, Sequence
from typing import Any

from vyre_dialect.errors import CompileError
from vyre_dialect.frontends.loops.code import Block, Code, Construct, Value
from vyre_dialect.frontends.loops.functions import apply, truth
from vyre_dialect.frontends.loops.mixed import Form
from vyre_dialect.frontends.loops.scalars import (
    Number,
    Scalar,
    as_int,
    bounds_of,
    convert,
    is_constant,
    operator,
    spelling,
)


class UnboundRead(CompileError):
    """In a branch this is an error only if the branch is taken."""


def branch(code: Code, condition: bool | Scalar, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Gives what the function of the branch that is taken gives."""
    if not isinstance(condition, Scalar):
        return if_true() if condition else if_false()
    blocks = [Block(code.block, code.implied(condition.value, holds)) for holds in (True, False)]
    construct, results, forms = Construct([condition.value], blocks, code.place), dict[Block, Any](), list[Form]()
    for block, write in zip(blocks, (if_true, if_false), strict=True):
        with code.inside(block):
            try:
                results[block] = write()
                forms.append(Form.of(code, results[block]))
            except UnboundRead as error:
                if block is blocks[1] and not results:
                    raise
                code.place = error.location or code.place
                code.require(code.false, error.message)
    code.place, form = construct.place, forms[0].joined(forms[-1])
    yielded: list[list[Value]] = []
    for block in blocks:
        with code.inside(block):
            yielded.append(form.values(code, results[block]) if block in results else _zeros(code, form))
    if all(block.can_run_early for block in blocks):
        code.block.ops += [*blocks[0].ops, *blocks[1].ops]
        return form.assemble(code, (code.select(condition.value, *pair) for pair in zip(*yielded, strict=True)))
    code.append(construct)
    return form.assemble(code, (a if a is b else construct.add_result(a, b) for a, b in zip(*yielded, strict=True)))


def _zeros(code: Code, form: Form) -> list[Value]:
    return [code.constant("0" if name.startswith("i") else "0x0", name) for name in form.types()]


def loop(code: Code, bounds: Sequence[Number], start: Any, write_body: Callable[[Number, Any], Any]) -> Any:
    """Over `range(*bounds)`. The body takes the index and what is carried, and gives that again.

    It is written anew until the forms of what it takes and gives agree.
    """
    steps = _Range(code, *bounds)
    if steps.is_empty:
        return start
    form, place, settle = Form.of(code, start), code.place, Form.joined
    while True:
        body = Block(code.block)
        construct = Construct(steps.controls, [body], place, Value("index"))
        taken = [Value(name) for name in form.types()]
        with code.inside(body):
            assert construct.index
            end = write_body(steps.index(construct.index), form.assemble(code, iter(taken)))
            code.place, given = place, Form.of(code, end)
            settled = settle(form, given)
            if settled.is_like(form):
                yielded = form.values(code, end)
                break
        form, settle = settled, Form.widened
    results = [construct.add_result(*each) for each in zip(form.values(code, start), taken, yielded, strict=True)]
    code.append(construct)
    return form.assemble(code, iter(results), given if steps.always_runs else None)


class _Range:
    """scf.for steps up only, so any other range is a count of its steps."""

    def __init__(self, code: Code, start: Number, stop: Number, step: Number) -> None:
        self._code, self._start, self._step = code, start, step
        first, last, stride = (bounds_of(code, each) for each in (start, stop, step))
        if is_constant(step) and not step:
            raise CompileError("the step of a range must not be zero")
        upwards, downwards = (first[0], last[1] - 1), (last[0] + 1, first[1])
        spans = [
            span for span, goes in ((upwards, stride[1] > 0), (downwards, stride[0] < 0)) if goes and span[0] <= span[1]
        ]
        self.is_empty = not spans and not stride[0] <= 0 <= stride[1]
        self.always_runs = (stride[0] > 0 and first[1] < last[0]) or (stride[1] < 0 and first[0] > last[1])
        self._bounds = min((low for low, _ in spans), default=0), max((high for _, high in spans), default=0)
        if all(map(is_constant, (start, stop, step))) and spans:
            ends = first[0], range(first[0], last[0], stride[0])[-1]
            self._bounds = min(ends), max(ends)
        self._is_direct = stride[0] > 0
        if not self._is_direct:
            is_not_zero = truth(code, step)
            code.require(convert(code, is_not_zero, bool).value, "the step of a range must not be zero")
            backwards = apply(code, operator.floordiv, apply(code, operator.sub, start, stop), step)
            start, stop, step = 0, apply(code, operator.neg, backwards), 1
        self.controls = [as_int(code, each, "index") for each in (start, stop, step)]

    def index(self, counter: Value) -> Scalar:
        code = self._code
        if not self._is_direct:
            start, step = (as_int(code, each, "index") for each in (self._start, self._step))
            counter = code.arithmetic("arith.addi", start, code.arithmetic("arith.muli", counter, step))
        return Scalar(int, code.cast("index_cast", counter, spelling(int, self._bounds)), self._bounds)
