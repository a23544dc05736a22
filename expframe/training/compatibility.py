"""Checks that a command may continue or fork a stored run, and says what to do if it may not."""

import posixpath
from collections.abc import Container, Iterator

from expframe.components import Graft
from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS, differences
from expframe.config.model import LORA_SCALE
from expframe.config.overrides import assignment
from expframe.config.schema import Config
from expframe.config.structure import TARGET, settings_of
from expframe.config.tree import flatten, lookup, within
from expframe.core import UserError, warn
from expframe.data.corpus import ALL_FOLDS, Corpus
from expframe.data.fields import declare_fields, token_fields
from expframe.runs import Job, Manifest, RunFolder, numerical_environment, stored_config
from expframe.runs.corpus import read_as_begun
from expframe.sources.huggingface import HuggingFaceModel
from expframe.sources.resources import readers_of

_CHOICE_OF_TOKENS = ("min_count", "max_size", "from_vectors")


def corpus_to_continue(job: Job, corpus: Corpus | None = None) -> Corpus:
    """Reads the corpus, unless it is given. Refuses a job with other settings or examples than its run began with."""
    old, new = stored_config(job.folder), dict(job.stored)
    for config in (old, new):
        config["fork_from"] = config["fork_from"] and posixpath.normpath(config["fork_from"])
    if changes := differences(old, new, (*NEUTRAL_KEYS, *DATA_LOCATIONS)):
        raise _changed_run_error(job, changes)
    corpus, begun_with = corpus or read_as_begun(job.folder, job.config.data), job.folder.manifest().data
    for split, digest in corpus.digests().items():
        if digest != begun_with.get(split):
            key = "data.train" if split == ALL_FOLDS else f"data.{split}"
            raise _changed_run_error(job, [f"{key}: its examples are not those that the run began with"])
    return corpus


def warn_if_environment_changed(manifest: Manifest) -> None:
    before = manifest.starts[-1] if manifest.starts else {}
    # An older release recorded fewer facts, and those that it left out are not known to have changed.
    now = {key: value for key, value in numerical_environment().items() if key in before}
    if changes := differences({key: before[key] for key in now}, now, ()):
        warn(f"the run continues, but its last digits may differ from an unbroken one's: {'; '.join(changes)}")


def check_extensible(config: Config) -> None:
    """Refuses `vocab.extend` where new tokens could get no rows."""
    for field in token_fields(declare_fields(config.data)).values():
        if not field.config.vocab.extend:
            continue
        key = f"{field.key}.vocab.extend"
        if field.tokenizer.learns_subwords:
            raise UserError(
                f"{key}: its tokenizer spells new words with the subwords that it has, and cannot gain any. "
                f"Leave the key out, or set {key}=false"
            )
        for name in readers_of(config, field.name):
            if issubclass(config.model[name].cls, Graft):
                raise UserError(
                    f"{key}: model.{name} is a graft, whose graph has rows only for the words of its list. "
                    f"Leave the key out, or set {key}=false"
                )


def check_extended(job: Job, extended: Container[str]) -> None:
    """Points out a `vocab.extend` of a first run that found no earlier vocabulary."""
    typed = flatten({override.key: override.value for override in job.overrides})
    for name, field in job.config.data.fields.items():
        if field.vocab.extend and name not in extended:
            key = f"data.fields.{name}.vocab.extend"
            problem = f"{key} has no earlier vocabulary to extend"
            # A file may set it once, for the first run and for all its forks.
            if key not in typed:
                warn(f"{problem}, so this run builds its own.")
                continue
            raise UserError(
                f"{problem}. Name a run in fork_from, in data.fields.{name}.from_run, or in the from_run or "
                "init.checkpoint of the field's embedding; or a word list in vocab.path; or leave the key out."
            )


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
    for_new_rows = [
        f"model.{reader}.init.{key}"
        for name, field in job.config.data.fields.items()
        if field.vocab.extend
        for reader in readers_of(job.config, name)
        for key in ("vectors", "width_only", "word_list", "encoding")
    ]
    for change in differences(stored, job.stored, for_new_rows):
        key = change.partition(":")[0]
        if _changes_a_field(job, change):
            message = f"a fork keeps the fields and vocabularies of {parent}, so it cannot change {change}."
            if within(key, [f"data.fields.*.vocab.{setting}" for setting in _CHOICE_OF_TOKENS]):
                message += f" To choose new words by it, add {key.rpartition('.')[0]}.extend=true"
            raise UserError(message)
        if within(key, sources):
            warn(f"a fork takes every weight from {parent}, so this has no effect: {change}")


def _changes_a_field(job: Job, change: str) -> bool:
    """Whether a line of `differences` is about what a field means to the model.

    Where it is read from is not, nor its prefix, nor the choice of the tokens that `vocab.extend` adds.
    """
    key = change.partition(":")[0]
    free = [f"data.fields.*.{setting}" for setting in ("column", "ignore", "prefix", "vocab.extend")]
    for name, field in job.raw_config.data.fields.items():
        free += [f"data.fields.{name}.vocab.{setting}" for setting in _CHOICE_OF_TOKENS if field.vocab.extend]
    return within(key, ["data.fields"]) and not within(key, free)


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
    elif not any(_changes_a_field(job, change) for change in changes):
        fork = job.command(assignment("fork_from", str(job.folder)), without=["run_dir"])
        condition = ", if their shapes are the same" if any(change.startswith("model.") for change in changes) else ""
        lines += [f"To go on from its weights in a new run{condition}:", f"  {fork}"]
    return UserError("\n".join(lines))
