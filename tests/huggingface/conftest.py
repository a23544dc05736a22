import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from huggingface_hub import constants


@pytest.fixture(scope="session")
def oracle():
    """A Python that has transformers, peft and sentence-transformers, which expframe's own environment never does."""
    python = os.environ.get("EXPFRAME_ORACLE")
    if not python:
        pytest.skip("EXPFRAME_ORACLE does not name a Python with transformers; `make test-all` builds one")
    return Path(python)


@pytest.fixture(scope="module")
def hub_cache():
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if not {"HF_HOME", "HF_HUB_CACHE"} & os.environ.keys():
            patch.setenv("HF_HUB_CACHE", folder)
            patch.setattr(constants, "HF_HUB_CACHE", folder)
        yield
