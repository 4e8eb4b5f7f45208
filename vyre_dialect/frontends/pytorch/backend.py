"""What `torch.compile(model, backend="vyre")` calls with each graph that it captures."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from vyre_dialect.errors import CompileError


def compile_graph(
    module: Any, example_inputs: Sequence[object], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """`options` are `arch`, `device`, `cache` and those of vyre-pipeline."""
    if mode is not None:
        raise CompileError(f"mode={mode!r} is Inductor's; leave it out, and pass options={{...}}")
    if find_spec("torch_mlir") is None:
        raise CompileError("the vyre back end needs torch-mlir; pip install 'vyre-dialect[torch]'")
    from vyre_dialect.frontends.pytorch import attention
    from vyre_dialect.frontends.pytorch.decompositions import decompositions
    from vyre_dialect.frontends.pytorch.regions import Settings, with_programs

    settings = Settings.of({"round_probabilities": attention.has_the_only_weights(module.graph), **(options or {})})

    def compile_aten(aten_module: Any, _inputs: Sequence[object]) -> Any:
        boxed = import_module("functorch.compile").make_boxed_func
        return boxed(with_programs(aten_module, settings).forward)

    through_autograd = import_module("torch._dynamo.backends.common").aot_autograd(
        fw_compiler=compile_aten,
        decompositions=decompositions(),
        partition_fn=import_module("functorch.compile").min_cut_rematerialization_partition,
    )
    with attention.spelled_out(module):
        return through_autograd(module, example_inputs)
