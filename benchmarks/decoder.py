"""A decoder of any depth, from the exported text of one layer."""

import re
from pathlib import Path

_LAYER = Path(__file__).with_name("decoder_layer.mlir")
_FUNCTION = re.compile(r"func\.func @main\((.*?)\) -> (\S+) \{\n(.*)\n +return (%\w+)", re.DOTALL)
_POSITIONS = ("%arg1", "%arg2")  # cos and sin, which all layers share


def decoder(layers: int) -> str:
    """Each layer has weights of its own, which are arguments."""
    text = _LAYER.read_text(encoding="utf-8")
    function = _FUNCTION.search(text)
    assert function
    signature, result_type, body, result = function.groups()
    x, cos, sin, *weights = signature.split(", ")
    arguments, bodies, latest = [x, cos, sin], [], "%arg0"
    for layer in range(layers):
        arguments += [_renamed(weight, layer, latest) for weight in weights]
        bodies.append(_renamed(body, layer, latest))
        latest = _renamed(result, layer, latest)
    header = f"func.func @main({', '.join(arguments)}) -> {result_type} {{"
    return text[: function.start()] + "\n".join([header, *bodies, f"    return {latest}"]) + text[function.end() :]


def _renamed(text: str, layer: int, x: str) -> str:
    shared = {"%arg0": x, **{name: name for name in _POSITIONS}}
    return re.sub(r"%(\w+)", lambda value: shared.get(value[0], f"%layer{layer}_{value[1]}"), text)
