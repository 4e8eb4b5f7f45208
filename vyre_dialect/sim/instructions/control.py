"""Branches and the ends of threads."""

from functools import partial

from vyre_dialect.sim.execution.decoder import Decode, Decoder
from vyre_dialect.sim.execution.ops import Jump, Kind, do_nothing, stop
from vyre_dialect.sim.numerics.scalars import U32
from vyre_dialect.sim.reading.syntax import BranchTargets, Name


def _branch(decoder: Decoder) -> None:
    decoder.take("uni")
    decoder.emit(do_nothing, Kind.CONTROL, jump=Jump((decoder.label(decoder.operands(1)[0]),)))


def _branch_by_index(decoder: Decoder) -> None:
    decoder.take("uni")
    index, name = decoder.operands(2)
    table = decoder.scope.find(name.text) if isinstance(name, Name) else None
    if not isinstance(table, BranchTargets):
        raise decoder.error("expected the name of a .branchtargets list that is defined above")
    targets = tuple(decoder.label(Name(label)) for label in table.labels)
    decoder.emit(do_nothing, Kind.CONTROL, jump=Jump(targets, decoder.source(index, U32)))


def _exit(decoder: Decoder) -> None:
    decoder.take("uni")
    decoder.operands(0)
    decoder.emit(do_nothing, Kind.CONTROL, jump=Jump(()))


def _trap(decoder: Decoder) -> None:
    decoder.operands(0)
    decoder.emit(partial(stop, "the kernel reached a trap"), Kind.CONTROL)


def _sleep(decoder: Decoder) -> None:
    decoder.source(decoder.operands(1)[0], decoder.scalar("u32"))
    decoder.emit(do_nothing, Kind.CONTROL)


def _order_grids(decoder: Decoder) -> None:
    """Launches run one after the other here, so there is never an earlier grid to wait for."""
    decoder.need("wait", "launch_dependents")
    decoder.operands(0)
    decoder.emit(do_nothing, Kind.CONTROL)


DECODERS: dict[str, Decode] = {
    "bra": _branch,
    "brx.idx": _branch_by_index,
    "ret": _exit,
    "exit": _exit,
    "trap": _trap,
    "nanosleep": _sleep,
    "griddepcontrol": _order_grids,
}
