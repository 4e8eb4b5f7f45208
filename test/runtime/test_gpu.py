"""What only a real card can show."""

import pytest

import vyre_dialect
from benchmarks.programs import Matmul
from support.cases import cases
from support.on_card import check_case
from vyre_dialect.tools.worker import Worker

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


@pytest.mark.parametrize("case", cases(), ids=str)
def test_a_case_gives_its_values(worker, case):
    assert check_case(worker, case)


@pytest.mark.parametrize("problem", [Matmul(1024, 1024, 1024), Matmul(16, 256, 8192)], ids=str)
def test_a_graph_replays_a_call(torch, problem):
    program = vyre_dialect.compile(problem.mlir())
    a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in problem.shapes[:2])
    c, graph = torch.zeros(problem.shapes[2], device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        program(a, b, c)
    assert not c.any(), "capturing runs nothing"
    a.neg_()
    graph.replay()
    assert torch.equal(c.double(), a.double() @ b.double())


def test_autotune_leaves_the_arguments_alone(torch):
    problem = Matmul(1024, 1024, 1024)
    a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in problem.shapes[:2])
    c, trials = torch.zeros(problem.shapes[2], device="cuda"), []
    program = vyre_dialect.autotune(problem.mlir(), a, b, c, report=trials.append)
    assert not c.any()
    assert [trial for trial in trials if trial.problem] == []
    program(a, b, c)
    assert torch.equal(c.double(), a.double() @ b.double())
