"""Settings and look-ups that the tests of the hooks and of the training loop share."""

import json
from pathlib import Path

from tests.support import checkpoint

SETTINGS = ("run_dir=run", "train.checkpoint_every=2", "logging.every=1", "hooks.s={_target_: plugins.Saboteur}")
EVERY_STEP = ("train.eval_every=1", "logging.every=1")


def manifest(run):
    return json.loads(Path(getattr(run, "path", run), "run.json").read_text())


def starts():
    return [(start["kind"], start["step"]) for start in manifest("run")["starts"]]


def counter(run):
    """What `plugins.Counter` reads in the newest checkpoint."""
    return checkpoint(run)["counter/table"][0, 0]
