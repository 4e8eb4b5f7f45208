from contextlib import ExitStack

import pytest


@pytest.fixture
def install():
    """Installs a mock driver, with the card that the keywords describe."""
    pytest.importorskip("cuda.bindings", reason="NVIDIA's bindings are not installed")
    from support.mock_cuda import installed

    with ExitStack() as stack:
        yield lambda **card: stack.enter_context(installed(**card))


@pytest.fixture
def driver(install):
    return install()
