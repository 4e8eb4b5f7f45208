"""A decoded instruction, ready to run on many threads at once."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from vyre_dialect.sim.execution.machine import Machine
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.numerics.scalars import Array
from vyre_dialect.sim.reading.syntax import Instruction

Reader = Callable[[Machine], Array]
Writer = Callable[[Machine, Array], None]
Action = Callable[[Machine], None]


class Kind(StrEnum):
    """The classes of instructions in a profile."""

    TENSOR = "tensor"
    FLOAT = "float"
    SPECIAL = "special function"
    INTEGER = "integer"
    CONVERT = "convert"
    MOVE = "move"
    GLOBAL = "global memory"
    SHARED = "shared memory"
    MEMORY = "other memory"
    ATOMIC = "atomic"
    COPY = "async copy"
    WARP = "warp"
    SYNC = "synchronisation"
    CONTROL = "control"


@dataclass(frozen=True)
class Gate:
    """A condition that a thread waits for before it runs an op."""

    passes: Callable[[Machine], Array | None]  # which threads may go on; None for all
    explain: Callable[[Machine], str]  # why the first of `machine.lanes` cannot
    awaits_own_warp: bool = False  # so being stuck here is divergence
    may_time_out: bool = False


@dataclass
class Target:
    """A label: the number of the op that follows it."""

    position: int = -1


@dataclass(frozen=True)
class Jump:
    targets: tuple[Target, ...]  # none: the thread exits
    selector: Reader | None = None


@dataclass(slots=True)
class Op:
    """`run` may write anything for the threads outside `machine.lanes`: the scheduler restores what they still need."""

    instruction: Instruction
    run: Action
    kind: Kind | None  # None for an op that only helps another
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    gate: Gate | None = None
    jump: Jump | None = None
    # Which results are undefined, given that some operands are. Without this, reading such an operand is a fault.
    carries_undefined: Reader | None = None
    flops: int = 0  # for each thread
    guard: Reader | None = None
    guard_register: int | None = None
    wgmma_registers: frozenset[int] = frozenset()  # those that stay in use after `run`


def do_nothing(machine: Machine) -> None:
    pass


def stop(cause: str, machine: Machine) -> None:
    raise Violation(cause, machine.lanes.threads[0])
