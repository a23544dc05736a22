"""Checks that a command may continue or fork a stored run, and says what to do if it may not."""

import posixpath
from collections.abc import Iterator

from expframe.components import Graft
from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS, differences
from expframe.config.model import LORA_SCALE
from expframe.config.overrides import assignment
from expframe.config.structure import TARGET, settings_of
from expframe.config.tree import lookup, within
from expframe.core import UserError, warn
from expframe.data.corpus import ALL_FOLDS, Corpus
from expframe.runs import Job, Manifest, RunFolder, numerical_environment, stored_config
from expframe.sources.huggingface import HuggingFaceModel


def require_same_config(job: Job) -> None:
    old, new = stored_config(job.folder), dict(job.stored)
    for config in (old, new):
        config["fork_from"] = config["fork_from"] and posixpath.normpath(config["fork_from"])
    if changes := differences(old, new, (*NEUTRAL_KEYS, *DATA_LOCATIONS)):
        raise _changed_run_error(job, changes)


def require_same_examples(job: Job, manifest: Manifest, corpus: Corpus) -> None:
    for split, digest in corpus.digests().items():
        if digest != manifest.data.get(split):
            key = "data.train" if split == ALL_FOLDS else f"data.{split}"
            raise _changed_run_error(job, [f"{key}: its examples are not those that the run began with"])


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
    for name, change in _changes_to_adapters(job, parent):
        raise UserError(
            f"a fork keeps the LoRA adapters of {parent}, so it cannot change {change}. {_merge_advice(name, parent)}"
        )
    stored = stored_config(parent)
    # A component that the parent lacks is refused later, for its missing weights.
    sources = [
        f"model.{name}.{key}"
        for name, component in job.config.model.items()
        if name in stored["model"]
        for key in ("init", *(["path"] if issubclass(component.cls, HuggingFaceModel | Graft) else []))
    ]
    for change in differences(stored, job.stored, ()):
        if _changes_a_field(change):
            raise UserError(f"a fork keeps the fields and vocabularies of {parent}, so it cannot change {change}.")
        if within(change.partition(":")[0], sources):
            warn(f"a fork takes every weight from {parent}, so this has no effect: {change}")


def _changes_a_field(change: str) -> bool:
    """Whether a line of `differences` is about what a field means to the model, and not about where it is read."""
    key = change.partition(":")[0]
    return within(key, ["data.fields"]) and not within(key, ["data.fields.*.column", "data.fields.*.ignore"])


def _changes_to_adapters(job: Job, run: RunFolder) -> Iterator[tuple[str, str]]:
    """Each component whose adapters in `run` the job would drop or misread, with the setting that differs."""
    stored, variables = stored_config(run), run.manifest().variables
    for name, component in job.raw_config.model.items():
        key = f"model.{name}.lora"
        has_adapters = any(other.startswith(f"{name}/") and other.endswith(LORA_SCALE) for other in variables)
        if not has_adapters or component.same_as or "lora" in settings_of(component.cls) or not lookup(stored, key):
            continue
        if not component.lora:
            yield name, f"{key} to null"
        else:
            old, new = ({key: lookup(config, key)} for config in (stored, job.stored))
            yield from ((name, change) for change in differences(old, new, [f"{key}.dropout"]))


def _merge_advice(component: str, run: RunFolder) -> str:
    argument = assignment(f"model.{component}.init.checkpoint", str(run))
    return f"To go on from its merged weights, warm-start a new run from it, as in {argument}"


def _changed_run_error(job: Job, changes: list[str]) -> UserError:
    lines = [f"{job.folder} was trained with other settings:", *(f"  {change}" for change in changes)]
    lines += ["To move it aside and begin anew:", f"  {job.command('restart=true')}"]
    if adapted := next(_changes_to_adapters(job, job.folder), None):
        lines.append(_merge_advice(adapted[0], job.folder))
    elif any(within(change.partition(":")[0], [f"model.*.{TARGET}"]) for change in changes):
        lines.append("Its components differ, so it cannot be forked. A new run can take any of them with from_run.")
    elif not any(map(_changes_a_field, changes)):
        fork = job.command(assignment("fork_from", str(job.folder)), without=["run_dir"])
        lines += ["To go on from its weights in a new run:", f"  {fork}"]
    return UserError("\n".join(lines))
