import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def oracle():
    """A Python that has transformers, peft and sentence-transformers, which expframe's own environment never does."""
    python = os.environ.get("EXPFRAME_ORACLE")
    if not python:
        pytest.skip("EXPFRAME_ORACLE does not name a Python with transformers; `make test-all` builds one")
    return Path(python)
