"""Real PyTorch tensors, on the CPU."""

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect import LaunchError
from vyre_dialect.runtime.calls.frameworks import framework_of
from vyre_dialect.runtime.calls.host import View
from vyre_dialect.runtime.calls.scalars import scalar_type
from vyre_dialect.runtime.devices.device import Buffer

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.filterwarnings("ignore:.*(data pointer of FakeTensor|nested tensors)")
ROW = "memref<?xf32, strided<[?], offset: ?>>"


@pytest.fixture(scope="module")
def add():
    """y += x"""
    return vyre_dialect.compile(f"""func.func @add(%x: {ROW}, %y: {ROW}, %unused: f32) {{
      linalg.add ins(%x, %y : {ROW}, {ROW}) outs(%y : {ROW})
      return
    }}""")


@pytest.mark.parametrize("way", ["__call__", "profile"])
def test_autograd_notices_a_write(add, way):
    weight, x, y = torch.ones(4, requires_grad=True), torch.ones(4), torch.ones(4)
    read, written = (weight * x).sum(), (weight * y).sum()
    getattr(add, way)(x[1:], y[1:], 0)
    assert y.tolist() == [1, 2, 2, 2]
    read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written.backward()


def test_tensors_without_a_version_or_without_elements(add):
    with torch.inference_mode():
        y = torch.ones(2)
        add(torch.ones(2), y, torch.tensor(0.0))
    assert y.tolist() == [2, 2]
    add(torch.ones(0), torch.ones(0), 0)


def fake():
    with torch._subclasses.FakeTensorMode():
        return torch.ones(5)[1:]


def shrunk(nbytes):
    view = torch.ones(5)[1:]
    view.untyped_storage().resize_(nbytes)
    return view


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(5, device="meta")[1:], "no memory holds its values"),
        (fake, "no memory holds its values"),
        (lambda: shrunk(0), "no memory holds its values"),
        (lambda: shrunk(16), "no memory holds its values"),
        (lambda: torch._efficientzerotensor(4), "no memory holds its values"),
        (lambda: torch._to_functional_tensor(torch.ones(4)), "no memory holds its values"),
        (lambda: torch.ones(4).to_sparse(), "sparse or nested"),
        (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "sparse or nested"),
        (lambda: torch.ones(4, dtype=torch.cfloat).conj().imag, r"pass its resolve_neg\(\)"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_values(add, make, message):
    with pytest.raises(LaunchError, match=f"argument 0 of @add.*{message}"):
        add(make(), torch.ones(4), 0)


def test_batched_tensors_and_meta_scalars(add):
    with pytest.raises(LaunchError, match="no memory holds its values"):
        torch.vmap(lambda x: add(x, torch.ones(4), 0))(torch.ones(2, 4))
    with pytest.raises(LaunchError, match=r"argument 2 of @add.*cannot be read"):
        add(torch.ones(4), torch.ones(4), torch.ones((), device="meta"))


def test_a_negated_view_has_a_layout_of_its_own():
    values, identify = torch.ones(4, dtype=torch.cfloat), framework_of(torch.Tensor).identify
    (address, plain), (same_address, negated) = identify(values.imag), identify(values.conj().imag)
    assert address == same_address
    assert plain != negated


def test_results_are_views_of_their_bytes():
    typed, storage = framework_of(torch.Tensor).typed, torch.arange(8.0).view(torch.uint8)

    def result(element, offset, shape, strides):
        return typed(storage, View(Buffer("%r", 0), scalar_type(element), offset, shape, strides))

    assert result("f32", 1, (2, 2), (4, 2)).tolist() == [[1, 3], [5, 7]]
    np.testing.assert_array_equal(result("i4", 12, (2, 4), (4, 1)), storage[6:10])
    with pytest.raises(LaunchError, match="must be contiguous"):
        result("i4", 0, (2, 4), (8, 1))
