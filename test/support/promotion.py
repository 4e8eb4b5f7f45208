"""Runs promotion alone, and describes the contractions and maps that it finds."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from support.normal_form import normalized
from vyre_dialect.ir.contract import ContractOp, yielded
from vyre_dialect.ir.diagnostics import collect_remarks
from vyre_dialect.ir.statements import ReduceOp, StatementOp
from vyre_dialect.passes.promote.promote_fma import PromoteFma
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.verify import verify_module


def promote(text: str, **options: bool) -> tuple[ModuleOp, list[str]]:
    module = normalized(text)
    with collect_remarks() as remarks:
        PromoteFma(**options).apply(make_context(), module)
    verify_module(module)
    return module, remarks


def summary(module: ModuleOp) -> str:
    """Such as `m(8) n(?) k(3, 8) f16 f16`, with semicolons between contractions."""
    indices = Indices()

    def describe(op: ContractOp) -> str:
        groups = {
            name: [str(indices.of(x).constant or "?") for x in getattr(op, name)] for name in ("batch", "m", "n", "k")
        }
        axes = [f"{name}({', '.join(extents)})" for name, extents in groups.items() if extents]
        return " ".join([*axes, str(yielded(op.lhs).type), str(yielded(op.rhs).type)])

    return "; ".join(describe(op) for op in module.walk() if isinstance(op, ContractOp)) or "none"


def outline(op: Operation) -> str:
    """Such as `alloc map(8){maximumf+addf(70) map(70){store}}`, without the scalar code."""
    inner = " ".join(filter(None, (outline(each) for region in op.regions for b in region.blocks for each in b.ops)))
    if isinstance(op, StatementOp):
        name = "+".join(kind.data for kind in op.kinds) if isinstance(op, ReduceOp) else "map"
        extents = ", ".join(str(Indices().of(extent).constant or "?") for extent in op.extents)
        return f"{name}({extents})" + f"{{{inner}}}" * bool(inner)
    if op.name in ("memref.alloc", "memref.store", "vyre.contract", "gpu.launch"):
        return op.name.partition(".")[2]
    return f"for{{{inner}}}" if op.name == "scf.for" else inner
