import gc
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pytest
from absl import logging as absl_logging
from hypothesis import settings
from hypothesis.configuration import set_hypothesis_home_dir

from tests.support import Project

# Graphs are made of many small objects, and the collector would go over TensorFlow's own again and again.
gc.set_threshold(100_000, 20, 20)

# When Hydra sets up logging, absl closes its stream unless that is a standard one. It would close pytest's capture.
absl_logging.get_absl_handler().python_handler.stream = sys.__stderr__

# Hypothesis stores its Unicode tables in the working folder, from before any fixture has left the checkout.
_HYPOTHESIS_HOME = TemporaryDirectory()
set_hypothesis_home_dir(_HYPOTHESIS_HOME.name)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    # Compressed bytes hold the time, and each of the suite's processes must name the tests alike.
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    # Files with slow tests go first, so that no process is left idle while another ends on a long one.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session", autouse=True)
def _frugal_tensorflow():
    """Spares the suite two costs that change no result. A few files that run without TensorFlow do not wait for it."""
    if "tensorflow" not in sys.modules:
        return
    from tensorflow.python.util import tf_stack

    from expframe.core import tf, v1
    from expframe.graph import session_config

    # TensorFlow records where each op was made. Under pytest's deep stack that is a tenth of building a graph.
    trace = tf_stack.extract_stack()
    tf_stack.extract_stack = lambda stacklevel=1: trace

    # Threads that spin while idle take the other worker's core. The first session makes the inter-op threads of all.
    def without_spinning(self, target="", graph=None, config=None):
        config = config or v1.ConfigProto()
        config.experimental.disable_thread_spinning = True
        open_session(self, target, graph, config)

    open_session, v1.Session.__init__ = v1.Session.__init__, without_spinning
    v1.Session(graph=tf.Graph(), config=session_config()).close()


@pytest.fixture(scope="session")
def _caches(tmp_path_factory):
    """A folder apart, because pytest lists all of its own to number each new one."""
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, _caches, monkeypatch):
    """Keeps every test out of the checkout and out of the user's cache."""
    monkeypatch.setenv("EXPFRAME_CACHE", mkdtemp(dir=_caches))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def project(tmp_path):
    """A working folder with a tiny corpus and vectors."""
    return Project(tmp_path)


@pytest.fixture(scope="session")
def module_folder(tmp_path_factory):
    """Gives a fixture that outlives one test a working folder and a cache of its own, within a `with` block."""

    @contextmanager
    def enter():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EXPFRAME_CACHE", str(tmp_path_factory.mktemp("cache")))
            patch.chdir(tmp_path_factory.mktemp("module"))
            yield Path.cwd()

    return enter


@pytest.fixture(scope="session")
def trained(module_folder):
    """A run that has learned its corpus. Tests that write to it take a copy."""
    with module_folder() as folder:
        project = Project(folder, pairs=2000)
        return project.train(
            "train.steps=400",
            "train.eval_every=400",
            "optimizer.lr=0.02",
            "model.decoder.units=32",
            "model.decoder.dropout=0",
            "model.encoder.dropout=0",
            *project.TEST,
        )


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EXPFRAME_TEST_DATA")
    if not folder:
        pytest.skip("EXPFRAME_TEST_DATA does not name a folder of real inputs")
    return Path(folder)
