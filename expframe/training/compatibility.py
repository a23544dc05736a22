"""Checks that a command may continue or fork a stored run, and says what to do if it may not."""

import posixpath

from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS, differences
from expframe.config.overrides import assignment
from expframe.config.tree import within
from expframe.core import UserError, warn
from expframe.data.corpus import Corpus
from expframe.runs import Job, Manifest, RunFolder, numerical_environment, stored_config


def require_same_config(job: Job) -> None:
    old, new = stored_config(job.folder), dict(job.stored)
    for config in (old, new):
        config["fork_from"] = config["fork_from"] and posixpath.normpath(config["fork_from"])
    if changes := differences(old, new, (*NEUTRAL_KEYS, *DATA_LOCATIONS)):
        raise _changed_run_error(job, changes)


def require_same_examples(job: Job, manifest: Manifest, corpus: Corpus) -> None:
    for split, digest in corpus.digests().items():
        if digest != manifest.data[split]:
            raise _changed_run_error(job, [f"data.{split}: its examples are not those that the run began with"])


def warn_if_environment_changed(manifest: Manifest) -> None:
    before = manifest.starts[-1] if manifest.starts else {}
    # An older release recorded fewer facts, and those that it left out are not known to have changed.
    now = {key: value for key, value in numerical_environment().items() if key in before}
    if changes := differences({key: before[key] for key in now}, now, ()):
        warn(f"the run continues, but its last digits may differ from an unbroken one's: {'; '.join(changes)}")


def check_fork(job: Job, parent: RunFolder) -> None:
    parent.require_trained()
    if parent.path.resolve() == job.folder.path.resolve():
        raise UserError(f"a fork of {parent} needs a folder of its own. Leave out run_dir, or name another.")
    for change in differences(stored_config(parent), job.stored, ()):
        if _changes_a_field(change):
            raise UserError(f"a fork keeps the fields and vocabularies of {parent}, so it cannot change {change}.")
        if change.startswith("model.") and ".init." in change.partition(":")[0]:
            warn(f"a fork takes every weight from {parent}, so this has no effect: {change}")


def _changes_a_field(change: str) -> bool:
    """Whether a line of `differences` is about what a field means to the model, and not about where it is read."""
    key = change.partition(":")[0]
    return within(key, ["data.fields"]) and not within(key, ["data.fields.*.column", "data.fields.*.ignore"])


def _changed_run_error(job: Job, changes: list[str]) -> UserError:
    lines = [f"{job.folder} was trained with other settings:", *(f"  {change}" for change in changes)]
    lines += ["To move it aside and begin anew:", f"  {job.command('restart=true')}"]
    if not any(map(_changes_a_field, changes)):
        fork = job.command(assignment("fork_from", str(job.folder)), without=["run_dir"])
        lines += ["To go on from its weights in a new run:", f"  {fork}"]
    return UserError("\n".join(lines))
