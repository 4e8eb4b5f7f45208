"""The buffers of a function, and how accesses to them are compared."""

from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, BlockArgument, SSAValue

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.memory_space import is_shared
from vyre_dialect.passes.symbolic.domains import Axis, Domain, one_to_one
from vyre_dialect.passes.symbolic.indices import Indices, View

Access = memref.LoadOp | memref.StoreOp | memref.AtomicRMWOp
_ALLOCATIONS = (memref.AllocOp, memref.AllocaOp)
_VIEWS = (memref.ReinterpretCastOp, memref.ExtractStridedMetaDataOp)


@dataclass(eq=False)
class Buffer:
    """Memory that no other buffer overlaps.

    A `flat` one takes a single subscript, the distance from its base pointer, because it is seen through views or its
    layout may name a cell twice. `whole` is None for one that does not exist yet.
    """

    name: str
    element: Attribute
    whole: View | None = None
    serial: int = 0
    is_flat: bool = False
    is_temporary: bool = False  # allocated here, and only ever loaded from and stored to
    access_count: int = 0

    @cached_property
    def has_rows(self) -> bool:
        """Whether it is flat, but its own subscripts would tell its cells apart too."""
        return self.is_flat and self.whole is not None and not _may_repeat_cells(self.whole)


class Buffers:
    def __init__(self, indices: Indices) -> None:
        self._indices = indices
        self._buffers: dict[SSAValue, Buffer | None] = {}

    def of(self, value: SSAValue) -> Buffer | None:
        """The buffer behind a memref; None if it might be any of several."""
        while isinstance(value.owner, _VIEWS):
            value = value.owner.source
        if value not in self._buffers:
            self._buffers[value] = self._describe(value)
        return self._buffers[value]

    def _describe(self, root: SSAValue) -> Buffer | None:
        is_argument = isinstance(root, BlockArgument) and isinstance(root.block.parent_op(), func.FuncOp)
        type = memref_type(root)
        is_known = is_argument or isinstance(root.owner, (*_ALLOCATIONS, memref.GetGlobalOp))
        if not is_known or is_shared(type) or not isinstance(type.layout, NoneAttr | StridedLayoutAttr):
            return None
        whole = self._indices.view(root)
        name = f"%{root.name_hint}" if root.name_hint else "a buffer"
        buffer = Buffer(name, type.element_type, whole, len(self._buffers), _may_repeat_cells(whole))
        buffer.is_temporary = isinstance(root.owner, _ALLOCATIONS)
        views = [root]
        for view in views:
            for use in view.uses:
                if isinstance(user := use.operation, Access):
                    buffer.access_count += 1
                    buffer.is_flat |= view is not root
                elif isinstance(user, _VIEWS):
                    views.append(user.results[0])
                elif not isinstance(user, memref.DimOp | memref.DeallocOp):
                    buffer.is_temporary = False
        return buffer


def _may_repeat_cells(view: View) -> bool:
    """Strides that the type leaves open do not count: a launch refuses an output that overlaps itself."""
    if isinstance(memref_type(view.root).layout, NoneAttr):
        return False
    fixed = [(Axis.of(size), step) for size, step in zip(view.sizes, view.strides, strict=True) if not step.symbols]
    address = sum((axis.index * step for axis, step in fixed), view.offset)
    return one_to_one([address], Domain(tuple(axis for axis, _ in fixed))) != []
