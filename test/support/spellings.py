"""A few products, and the many ways in which upstream's mlir-opt rewrites them."""

from dataclasses import dataclass

from support.cases import Case
from support.normal_form import mlir_opt

_ON_MEMREFS = """
// args: A:f16:{m}x{k} B:f16:{k}x{n} C:f32:{m}x{n}
// numpy: C += A @ B
func.func @main(%A: memref<{a}xf16>, %B: memref<{b}xf16>, %C: memref<{c}xf32>) {{
  linalg.matmul ins(%A, %B : memref<{a}xf16>, memref<{b}xf16>) outs(%C : memref<{c}xf32>)
  return
}}"""
_ON_TENSORS = """
// args: A:f16:{m}x{k} B:f16:{k}x{n} C:f32:{m}x{n}
// numpy: result = C + A @ B
func.func @main(%A: tensor<{a}xf16>, %B: tensor<{b}xf16>, %C: tensor<{c}xf32>) -> tensor<{c}xf32> {{
  %D = linalg.matmul ins(%A, %B : tensor<{a}xf16>, tensor<{b}xf16>) outs(%C : tensor<{c}xf32>) -> tensor<{c}xf32>
  return %D : tensor<{c}xf32>
}}"""
_LAYER = """
// args: A:f16:{m}x{k} B:f16:{k}x{n} bias:f32:{n}
// numpy: result = A @ B + bias
#column = affine_map<(i, j) -> (j)>
#id = affine_map<(i, j) -> (i, j)>
func.func @main(%A: tensor<{a}xf16>, %B: tensor<{b}xf16>, %bias: tensor<{n}xf32>) -> tensor<{c}xf32> {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<{c}xf32>
  %C = linalg.fill ins(%zero : f32) outs(%empty : tensor<{c}xf32>) -> tensor<{c}xf32>
  %D = linalg.matmul ins(%A, %B : tensor<{a}xf16>, tensor<{b}xf16>) outs(%C : tensor<{c}xf32>) -> tensor<{c}xf32>
  %E = linalg.generic {{indexing_maps = [#id, #column, #id], iterator_types = ["parallel", "parallel"]}}
      ins(%D, %bias : tensor<{c}xf32>, tensor<{n}xf32>) outs(%empty : tensor<{c}xf32>) {{
  ^bb0(%x: f32, %b: f32, %out: f32):
    %sum = arith.addf %x, %b : f32
    linalg.yield %sum : f32
  }} -> tensor<{c}xf32>
  return %E : tensor<{c}xf32>
}}"""


def _sized(template: str, m: int, n: int, k: int, dynamic: bool = False) -> str:
    a, b, c = ["?x?"] * 3 if dynamic else (f"{m}x{k}", f"{k}x{n}", f"{m}x{n}")
    return template.format(m=m, n=n, k=k, a=a, b=b, c=c)


_SOURCES = {
    "memref": _sized(_ON_MEMREFS, 16, 16, 16),
    "memref_ragged": _sized(_ON_MEMREFS, 18, 17, 20),
    "memref_dynamic": _sized(_ON_MEMREFS, 18, 17, 20, dynamic=True),
    "tensor": _sized(_ON_TENSORS, 16, 16, 16),
    "tensor_ragged": _sized(_ON_TENSORS, 18, 17, 20),
    "tensor_dynamic": _sized(_ON_TENSORS, 18, 17, 20, dynamic=True),
    "layer": _sized(_LAYER, 16, 16, 16),
}

# Steps of the transform dialect; `!op` stands for `!transform.any_op`, and `~` for `transform.structured.`.
_TILE = "%tile, %loops:3 = ~tile_using_for %product tile_sizes [8, 8, 4] : (!op) -> (!op, !op, !op, !op)"
_FORALL = "%tile, %loop = ~tile_using_forall %product tile_sizes [8, 8] : (!op) -> (!op, !op)"
_SHARES = "%tile, %loop = ~tile_using_forall %product num_threads [3, 2] : (!op) -> (!op, !op)"
_ROWS = "%tile, %loops:2 = ~tile_using_for %product tile_sizes [8, 8, 0] : (!op) -> (!op, !op, !op)"
_VECTORIZE = "%new = ~vectorize_children_and_apply_patterns %function : (!op) -> !op"
_MASKED = "~vectorize %tile vector_sizes [8, 8, 4] : !op"
_HOIST = "%hoisted = ~hoist_redundant_vector_transfers %new : (!op) -> !op"
_PAD = (
    "%padded, %pads, %copy = ~pad %tile pad_to_multiple_of [8, 8, 4] {padding_dimensions = [0, 1, 2],"
    " padding_values = [0.0 : f16, 0.0 : f16, 0.0 : f32]} : (!op) -> (!op, !op, !op)"
)
_FUSE = """%last = ~match ops{["linalg.generic"]} in %function : (!op) -> !op
    %tile, %loops:2 = ~fuse %last [8, 8] : (!op) -> (!op, !op, !op)"""
_PROMOTE = "%promoted = ~promote %tile {operands_to_promote = [0, 1]} : (!op) -> !op"
_SPLIT_K = (
    "%fill, %split, %sum, %loop = ~tile_reduction_using_for %product by tile_sizes = [0, 0, 4]"
    " : (!op) -> (!op, !op, !op, !op)"
)
_PACK = "%packed = ~pack %product packed_sizes = [8, 8, 4] : (!op) -> !op"
_TO_THREADS = """
    %tile, %blocks = ~tile_using_forall %product tile_sizes [8, 8] (mapping = [#gpu.block<y>, #gpu.block<x>])
        : (!op) -> (!op, !op)
    %cell, %threads = ~tile_using_forall %tile tile_sizes [1, 1] (mapping = [#gpu.thread<y>, #gpu.thread<x>])
        : (!op) -> (!op, !op)
    %launch = transform.gpu.map_forall_to_blocks %function generate_gpu_launch : (!op) -> !op
    %mapped = transform.gpu.map_nested_forall_to_threads %launch block_dims = [8, 8, 1] : (!op) -> !op"""


def _patterns(*names: str) -> str:
    return (
        f"transform.apply_patterns to %new {{ {' '.join(f'transform.apply_patterns.{name}' for name in names)} }} : !op"
    )


_OUTER = _patterns('vector.lower_contraction lowering_strategy = "outerproduct"')
_FMA = _patterns('vector.lower_contraction lowering_strategy = "outerproduct"', "vector.lower_outerproduct")
_AFFINE, _PARALLEL = "--convert-linalg-to-affine-loops", "--convert-linalg-to-parallel-loops"
_JAM = "convert-linalg-to-affine-loops,affine-loop-unroll-jam,affine-scalrep"
_THROUGH_BRANCHES = "--convert-scf-to-cf --lift-cf-to-scf --canonicalize"
_BUFFERIZE = "--one-shot-bufferize"
_TO_GPU = f"{_PARALLEL} --gpu-map-parallel-loops --convert-parallel-loops-to-gpu"

# Each row: the sources that it applies to, transform steps, and mlir-opt's flags after them.
_RECIPES: dict[str, tuple[str, list[str], str]] = {
    "generic_form": ("memref layer", [], "--mlir-print-op-generic"),
    "debug_info": ("memref_ragged", [], f"{_AFFINE} --mlir-print-debuginfo"),
    "generalized": ("memref_dynamic layer", [], "--linalg-generalize-named-ops --linalg-fuse-elementwise-ops"),
    "affine_tiled": ("memref_ragged memref_dynamic", [], f"{_AFFINE} --affine-loop-tile=tile-size=8"),
    "affine_parallel": ("memref_ragged", [], f"{_AFFINE} --affine-loop-tile=tile-size=8 --affine-parallelize"),
    "affine_separated": ("memref_ragged", [], f"{_AFFINE} --affine-loop-tile=separate=true --lower-affine"),
    "affine_jammed": ("memref_ragged", [], f"--pass-pipeline=builtin.module(func.func({_JAM}))"),
    "affine_coalesced": ("memref memref_dynamic", [], f"{_AFFINE} --affine-loop-coalescing"),
    "affine_copies": ("memref", [], f"{_AFFINE} --affine-data-copy-generate=generate-dma=false"),
    "affine_vectors": ("memref memref_ragged", [], f"{_AFFINE} --affine-super-vectorize=virtual-vector-size=8"),
    "parallel_tiled": ("memref_ragged", [], f"{_PARALLEL} --scf-parallel-loop-tiling=parallel-loop-tile-sizes=8,8"),
    "gpu_launch": ("memref_dynamic", [], _TO_GPU),
    "gpu_outlined": ("memref_ragged", [], f"{_TO_GPU} --gpu-kernel-outlining --gpu-async-region"),
    "gpu_mapped": ("memref", [_TO_THREADS], "--canonicalize"),
    "tiled": ("memref_ragged memref_dynamic tensor tensor_ragged tensor_dynamic layer", [_TILE], ""),
    "tiled_expanded": ("memref_ragged", [_TILE], "--expand-strided-metadata --convert-linalg-to-loops --lower-affine"),
    "tiled_bufferized": ("tensor_ragged layer", [_TILE], f"{_BUFFERIZE} --convert-linalg-to-loops"),
    "forall": ("memref_dynamic tensor_ragged layer", [_FORALL], "--canonicalize"),
    "bufferized": ("tensor_dynamic", [], _BUFFERIZE),
    "bufferized_boundaries": ("layer", [], f"{_BUFFERIZE}=bufferize-function-boundaries"),
    "fused": ("layer", [_FUSE], "--canonicalize --cse"),
    "padded": ("tensor_ragged", [_TILE, _PAD], "--canonicalize"),
    "promoted": ("memref", [_TILE, _PROMOTE], "--canonicalize"),
    "packed": ("tensor tensor_ragged", [_PACK], ""),
    "split_k": ("tensor", [_SPLIT_K], "--canonicalize"),
    "vectorized": ("memref layer", [_VECTORIZE], ""),
    "tiled_vectorized": ("memref tensor", [_TILE, _VECTORIZE], "--canonicalize"),
    "hoisted": ("memref", [_TILE, _VECTORIZE, _patterns("memref.fold_memref_alias_ops"), _HOIST], "--canonicalize"),
    "hoisted_subsets": ("tensor", [_TILE, _VECTORIZE], "--cse --loop-invariant-subset-hoisting"),
    "masked": ("memref_dynamic tensor_ragged", [_TILE, _MASKED], "--canonicalize --cse"),
    "outer_products": ("memref", [_TILE, _VECTORIZE, _OUTER], "--canonicalize"),
    "vector_loops": ("memref", [_TILE, _VECTORIZE], "--convert-vector-to-scf --canonicalize"),
    "while_loops": ("memref", [], "--convert-linalg-to-loops --scf-for-to-while"),
    "lifted_branches": ("memref_dynamic", [], f"--convert-linalg-to-loops {_THROUGH_BRANCHES}"),
    "peeled": ("tensor_ragged", [_TILE], "--scf-for-loop-peeling --canonicalize"),
    "peeled_dynamic": ("memref_dynamic", [_TILE], "--convert-linalg-to-loops --scf-for-loop-peeling --cse"),
    "shares": ("memref_dynamic", [_SHARES], "--lower-affine --canonicalize"),
    "outlined_layer": ("layer", [], f"{_BUFFERIZE} {_TO_GPU} --gpu-kernel-outlining"),
    "promoted_rows": ("memref_dynamic", [_ROWS, _PROMOTE], ""),
    "coalesced_flat": ("memref", [], f"{_AFFINE} --affine-loop-coalescing --lower-affine --flatten-memref"),
    "long_outer_products": ("memref", [_FORALL, _VECTORIZE, _OUTER], "--canonicalize --expand-strided-metadata"),
    "vector_fmas": ("memref", [_TILE, _VECTORIZE, _FMA], "--canonicalize"),
}  # fmt: skip


@dataclass(frozen=True)
class Spelling:
    recipe: str
    source: str

    def __str__(self) -> str:
        return f"{self.recipe}-{self.source}"

    def case(self) -> Case:
        text, (_, steps, flags) = _SOURCES[self.source], _RECIPES[self.recipe]
        script = f"""module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%root: !op) {{
            %function = ~match ops{{["func.func"]}} in %root : (!op) -> !op
            %product = ~match ops{{["linalg.matmul"]}} in %root : (!op) -> !op
            {" ".join(steps)}
            transform.yield
          }}
        }}"""
        script = script.replace("!op", "!transform.any_op").replace("~", "transform.structured.")
        printed = mlir_opt(text + script, "--transform-interpreter")
        return Case(str(self), mlir_opt(printed, *flags.split()), Case.of(text).header | {"expect": "mma"})


def spellings() -> list[Spelling]:
    return [Spelling(recipe, source) for recipe, (sources, _, _) in _RECIPES.items() for source in sources.split()]
