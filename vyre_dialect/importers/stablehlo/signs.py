"""Unsigned types, which linalg's ops have lost by now, go from loops, branches and arguments too."""

from typing import Any

from vyre_dialect.importers.stablehlo.jaxlib import building_before, create, integer, ir, is_unsigned, ops_of


def signless(type: Any) -> Any:
    if isinstance(type, ir.RankedTensorType):
        return ir.RankedTensorType.get(type.shape, signless(type.element_type))
    return integer(type.width) if is_unsigned(type) else type


def drop(module: Any) -> None:
    """A public function's results keep their types, since the caller's arrays get those."""
    for op in ops_of(module):
        for value in [*op.results, *(each for region in op.regions for block in region for each in block.arguments)]:
            if value.type != signless(value.type):
                value.set_type(signless(value.type))
    for op in ops_of(module):
        if op.name == "builtin.unrealized_conversion_cast" and op.operands[0].type == op.result.type:
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()
        elif op.name == "func.func" and len(op.regions[0].blocks):
            _retype(op)


def _retype(function: Any) -> None:
    body, declared = function.regions[0].blocks[0], function.attributes["function_type"].value.results
    if "sym_visibility" in function.attributes and function.attributes["sym_visibility"].value == "private":
        declared = list(map(signless, declared))
    return_ = list(body)[-1]
    with building_before(return_):
        for position, (value, type_) in enumerate(zip(list(return_.operands), declared, strict=True)):
            if value.type != type_:
                return_.operands[position] = create("arith.bitcast", [value], type_)
    inputs = [argument.type for argument in body.arguments]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, declared))
