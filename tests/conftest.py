import importlib
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real `data/` and `logs/`."""
    if not os.environ.get("BAYESFLUID_DATA"):
        pytest.skip("BAYESFLUID_DATA is not set")
    return Path(os.environ["BAYESFLUID_DATA"]).resolve()


@pytest.fixture(scope="session")
def extra():
    """Import an optional module. Without it a test skips, except in CI, where it fails."""
    return importlib.import_module if os.environ.get("CI") else pytest.importorskip
