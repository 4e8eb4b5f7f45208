"""Between arrays and the 1-D vectors that warp-level kernels keep in registers."""

from collections.abc import Sequence

from xdsl.dialects import vector
from xdsl.ir import OpResult, SSAValue

from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.upstream.dialects.vector_elements import FromElementsOp
from vyre_dialect.upstream.shapes import element_of, integers, shape_of
from vyre_dialect.upstream.text.syntax import split_mixed


def extract(builder: Builder, source: SSAValue, index: int) -> SSAValue:
    if isinstance(source, OpResult) and isinstance(source.op, FromElementsOp):
        return source.op.elements[index]
    return builder.pure(
        vector.ExtractOp, [source], element_of(source.type), {"static_position": split_mixed([index])[0]}
    )


def gather(builder: Builder, scalars: Sequence[SSAValue]) -> SSAValue:
    """A vector of these scalars; the one that they came from, if they are all of it in order."""
    ops = [scalar.op for scalar in scalars if isinstance(scalar, OpResult) and isinstance(scalar.op, vector.ExtractOp)]
    places = [(op.vector, integers(op.static_position)) for op in ops]
    is_whole = ops and shape_of(ops[0].vector.type) == (len(scalars),)
    if is_whole and places == [(ops[0].vector, (index,)) for index in range(len(scalars))]:
        return ops[0].vector
    return builder.value(FromElementsOp(scalars))
