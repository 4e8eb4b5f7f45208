"""The schedules that are worth timing, for each product of a module."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from vyre_dialect.ir.contract import ContractOp
from vyre_dialect.ir.schedule import Constraints, OptionValue, Schedule, product_options
from vyre_dialect.passes.lower.outlining.fingerprint import Fingerprint
from vyre_dialect.passes.schedule.contraction.alignment import Alignment
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.schedule.plan import Plan, PlanOptions, best_design
from vyre_dialect.passes.schedule.planner.designs import Design, designs
from vyre_dialect.passes.schedule.planner.route import Request, ScheduleError
from vyre_dialect.passes.schedule.planner.shapes import Shape
from vyre_dialect.passes.schedule.planner.variants import smaller_variants
from vyre_dialect.passes.symbolic.indices import Indices

_BEST_RANKED = 12


@dataclass(frozen=True)
class Candidates:
    """For products that differ only in their buffers, and so share their kernels."""

    function: Operation
    numbers: list[int]  # their places in `program.schedules`
    microseconds: float  # the estimate for one of them
    schedules: list[dict[str, OptionValue]]  # as `compile`'s keywords; the default is first


def candidates(module: ModuleOp, arch: str, **options: Any) -> list[Candidates]:
    """Those that take the longest come first."""
    known = {field.name for field in fields(PlanOptions)}
    plan = Plan(arch, **{name: value for name, value in options.items() if name in known})
    request, own, indices = plan.request(), product_options(plan.schedules), Indices()
    found: dict[Hashable, Candidates] = {}
    products = (
        (function, Problem.read(op, Indices()))
        for function in module.walk()
        if isinstance(function, func.FuncOp)
        for op in function.walk()
        if isinstance(op, ContractOp)
    )
    for number, (function, problem) in enumerate(pair for pair in products if pair[1].multiplies):
        constraints = request.constraints.overridden(own.get(number, Constraints()))
        if (key := (function, Fingerprint(problem.op, indices).key, constraints)) not in found:
            aligned, asked = Alignment.wanted_by(problem).applied(problem), replace(request, constraints=constraints)
            top = best_design(aligned, asked)
            schedules = [schedule.options() for schedule in _schedules(top, aligned, asked)]
            found[key] = Candidates(function, [], top.model.microseconds(Shape.of(top.schedule)), schedules)
        found[key].numbers.append(number)
    return sorted(found.values(), key=lambda each: -each.microseconds * len(each.numbers))


def candidate_schedules(module: ModuleOp, arch: str, **options: Any) -> list[dict[str, OptionValue]]:
    """For the product that takes the longest."""
    return next((each.schedules for each in candidates(module, arch, **options)), [])


def _schedules(top: Design, problem: Problem, request: Request) -> list[Schedule]:
    best, variants = top.schedule, smaller_variants(top, problem, request)
    others: dict[str, Any] = {
        "cluster": 3 - best.cluster,
        "repack": not best.repack,
        "stages": max(2, best.stages - 1),
        "group": 4,
    }
    schedules = [replace(best, adapt=bool(variants)), *(variant.design.schedule for variant in variants)]
    schedules += [design.schedule for design in islice(designs(problem, request), _BEST_RANKED)]
    # The model knows these least, so the other side of each is tried wherever it ranks.
    for name, value in others.items():
        if getattr(request.constraints, name) is None:
            with suppress(ScheduleError):
                asked = replace(request, constraints=replace(request.constraints, **{name: value}))
                schedules.append(next(designs(problem, asked)).schedule)
    return list(dict.fromkeys(schedules))
