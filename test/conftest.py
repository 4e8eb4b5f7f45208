import pytest


@pytest.fixture(autouse=True, scope="session")
def _no_disk_cache():
    """Keeps tests, and the tools that they start, away from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VYRE_CACHE_DIR", "")
        yield
