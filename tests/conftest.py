import pytest

from lab.layout import UPSTREAM


@pytest.fixture
def shared():
    """Upstream's CRDs, values and logs, which are not ours to ship."""
    if not UPSTREAM.is_dir():
        pytest.skip(f"{UPSTREAM} does not exist; set GPUREADY_UPSTREAM to check against upstream's files")
    return UPSTREAM.parent
