"""Schedules for `?` sizes that turn out small, where tiles planned for a large problem would leave most SMs idle."""

from dataclasses import dataclass, replace

from vyre_dialect.passes.schedule.contraction.body import Axis
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.schedule.planner.designs import Design, designs, model_for
from vyre_dialect.passes.schedule.planner.route import Request
from vyre_dialect.passes.schedule.planner.shapes import LAUNCH_CYCLES, Shape
from vyre_dialect.passes.schedule.schedule import Wishes

_SHORT_SIDES = (256, 32)  # what a `?` is planned as, on each rung down
_LEAST_GAIN = 1.3  # that is worth another kernel in the module
_LEAST_SAVING = 4 * LAUNCH_CYCLES


@dataclass(frozen=True)
class Rung:
    design: Design
    most_blocks: int  # past so many of its tiles, split ones counted apart, the rung above is faster


def rungs_below(top: Design, problem: Problem, request: Request) -> list[Rung]:
    """Largest tiles first."""
    is_wanted = request.wishes.adapt or (request.wishes == Wishes() and request.target.prints_ptx)
    if not is_wanted or all(problem.extent(axis).constant for axis in (Axis.M, Axis.N)):
        return []
    wishes = Wishes(path=top.schedule.path, flush=top.schedule.flush, repack=False)
    rungs: list[Rung] = []
    for side in _SHORT_SIDES:
        small = replace(request, wishes=wishes, short_side=side)
        design, above = next(designs(problem, small)), rungs[-1].design if rungs else top
        model, shape = model_for(design.route, small), Shape.of(design.schedule)
        own, other = model.cycles(shape), model.cycles(Shape.of(above.schedule))
        if other > max(_LEAST_GAIN * own, own + _LEAST_SAVING):
            rungs.append(Rung(design, max(request.sm_count, model.blocks(shape)) * int(other / own)))
    return rungs
