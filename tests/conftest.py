import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Keeps every test out of the checkout and out of the user's cache."""
    monkeypatch.setenv("EXPFRAME_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EXPFRAME_TEST_DATA")
    if not folder:
        pytest.skip("EXPFRAME_TEST_DATA does not name a folder of real inputs")
    return Path(folder)
