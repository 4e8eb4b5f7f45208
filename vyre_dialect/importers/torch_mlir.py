"""torch-mlir's modules, as text on linalg and tensors."""

import re
from importlib import import_module
from typing import Any

from vyre_dialect.errors import CompileError

_TO_LINALG = (
    "builtin.module(func.func(torch-match-quantized-custom-ops), torchdynamo-export-to-torch-backend-pipeline,"
    " torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def new_context() -> Any:
    context = import_module("torch_mlir.ir").Context()
    import_module("torch_mlir.dialects.torch").register_dialect(context)
    context.enable_multithreading(False)  # its threads would outlive the import, and break a later fork
    return context


def text_of(module: Any) -> str:
    """The module stays as it is. If it is still in the torch dialect, a copy is lowered."""
    text: str = module.operation.get_asm(enable_debug_info=True)
    if "!torch." not in text:
        return text
    ir, context = import_module("torch_mlir.ir"), new_context()
    try:
        lowered = ir.Module.parse(text, context).operation
        import_module("torch_mlir.passmanager").PassManager.parse(_TO_LINALG, context).run(lowered)
    except ir.MLIRError as error:
        reason = next((each.message for each in error.error_diagnostics), str(error)).partition("\n")[0]
        if unknown := re.search(r'name = "torch\.([^"]+)"', reason):
            raise CompileError(f"torch-mlir has no lowering of {unknown[1]}") from None
        raise CompileError(f"torch-mlir cannot lower it to linalg: {reason.partition(': %')[0]}") from None
    return lowered.get_asm(enable_debug_info=True)
