import gc

import pytest

from vyre_dialect.runtime.cuda.gpu import why_no_gpu


def pytest_collection_finish():
    """Compiling makes many objects, and each full collection would rescan all of PyTorch and JAX."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 20)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(autouse=True, scope="session")
def _no_disk_cache():
    """Keeps tests, and the tools that they start, away from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VYRE_CACHE_DIR", "")
        yield
