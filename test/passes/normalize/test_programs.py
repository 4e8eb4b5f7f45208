"""Each source dialect keeps its meaning: in the normal form, and all the way to the simulator."""

from dataclasses import replace

import numpy as np
import pytest

import vyre_dialect
from support.cases import case as load_case
from support.normal_form import check_normal_form, mlir_opt, needs_mlir_opt, normalized, programs

ON_THE_HOST = programs("loops", "memrefs", "tensors", "vectors")


@pytest.mark.parametrize("case", ON_THE_HOST, ids=str)
def test_normal_form(case):
    check_normal_form(case)


@pytest.mark.parametrize("case", ON_THE_HOST + programs("kernels", "warps"), ids=str)
def test_compiled(case):
    case.check()


def test_spelled_out_divisions_become_divisions_again():
    (case,) = (case for case in ON_THE_HOST if case.name == "divisions_spelled_in_selects")
    assert not any(op.name == "arith.cmpi" for op in normalized(case.text).walk())


def test_work_between_two_products_follows_the_first():
    (case,) = (case for case in ON_THE_HOST if case.name == "cast_between_two_products")
    assert ["promoted to wgmma" in remark for remark in case.check(arch="sm_90a").remarks].count(True) == 2


@pytest.mark.parametrize(
    "name",
    [
        "exported_indexed_add",
        "exported_running_sum",
        "tensor_named_before_written",
        "volume_sum_pooling",
        "warp_contracts_vectors",
    ],
)
def test_reported(name):
    load_case(f"reported_{name}").check()


@needs_mlir_opt
@pytest.mark.parametrize("flag", ["--gpu-kernel-outlining", "--lower-affine"])
def test_warps_after_upstream_passes(flag):
    for case in programs("warps"):
        replace(case, text=mlir_opt(case.text, "--mlir-print-op-generic", flag)).check()


def test_a_skipped_script_gets_a_remark():
    (case,) = (case for case in ON_THE_HOST if case.name == "nested_modules_and_a_transform_script")
    places = [remark.split(":")[1] for remark in case.compile().remarks if "transform script is skipped" in remark]
    assert [case.text.splitlines()[int(line) - 1].split()[0] for line in places] == ["transform.named_sequence"] * 2


def test_a_narrow_softmax_keeps_its_small_terms():
    case = load_case("numerics_softmax_bf16")
    (x,) = case.arguments().values()
    weights = np.exp(x.astype(float))
    got = np.asarray(case.compile()(x, device="sim")).astype(float)
    np.testing.assert_allclose(got, weights / weights.sum(1, keepdims=True), rtol=2**-8)


def test_a_softmax_beside_a_product_is_linear_in_its_row():
    def instructions(length):
        keys, rows = f"tensor<16x{length}xf32>", f"tensor<8x{length}xf32>"
        text = f"""func.func @main(%Q: tensor<8x16xf32>, %K: {keys}, %S: {rows}) -> {rows} {{
          %scores = linalg.matmul ins(%Q, %K : tensor<8x16xf32>, {keys}) outs(%S : {rows}) -> {rows}
          %weights = linalg.softmax dimension(1) ins(%scores : {rows}) outs(%S : {rows}) -> {rows}
          return %weights : {rows}
        }}"""
        arrays = [np.ones(shape, np.float32) for shape in ((8, 16), (16, length), (8, length))]
        weights, profile = vyre_dialect.compile(text, "sm_80").profile(*arrays)
        np.testing.assert_allclose(weights, 1 / length)
        return profile.totals.instructions

    assert instructions(256) < 5 * instructions(64)
