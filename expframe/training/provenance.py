"""Checks that a run's data and sources are still those that it recorded, and names each file that is not."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from expframe.config.compose import is_demo
from expframe.config.identity import SOURCE_LOCATIONS
from expframe.config.overrides import assignment
from expframe.config.schema import Config
from expframe.config.structure import unstructure
from expframe.config.tree import Tree, flatten, lookup, map_texts, put
from expframe.core import UserError, warn
from expframe.data.corpus import Corpus
from expframe.data.reading import check_files
from expframe.files.locations import parse_location
from expframe.hooks.comparison import NotReproduced
from expframe.runs import Job, RunFolder, stored_config
from expframe.runs.corpus import read_as_begun
from expframe.runs.inputs import input_checksums, input_locations
from expframe.sources.checkpoint_reader import CheckpointReader

_CORPUS = ("data.train.", "data.dev.")
_CHECKSUMS = ("checksum", "weights_checksum", "commit")


def as_first_read(job: Job) -> Tree:
    """The config, with each source that has moved on since the run read it set back to what it was then.

    Those are a model on the hub, and a run that has trained further. One that the command has moved is left alone.
    """
    tree, stored, manifest = unstructure(job.raw_config), stored_config(job.folder), job.folder.manifest()
    if parent := manifest.forked_from:
        if tree["fork_from"] == stored["fork_from"] and RunFolder(parent["path"]).is_run:
            tree["fork_from"] = parent["path"]
        return tree
    pinned = {}
    for name, records in manifest.sources.items():
        for record in records:
            setting = {"vectors": "init.vectors", "checkpoint": "init.checkpoint"}.get(record.get("kind", ""), "path")
            location = lookup(tree, key := f"model.{name}.{setting}")
            if not isinstance(location, str) or location != lookup(stored, key):
                continue
            if record.get("commit") and (model := parse_location(location).model):
                pinned[location] = f"hf:{model.partition('@')[0]}@{record['commit']}"
            elif setting == "init.checkpoint" and Path(f"{record.get('path')}.index").is_file():
                put(tree, key, record["path"])
    # A tokenizer names its model too.
    return map_texts(tree, lambda text: pinned.get(text, text))


def checked_corpus(run: RunFolder, config: Config) -> Corpus:
    """The corpus as the run read it. It is known by its examples, so a file may have been saved in another way."""
    check_files(config.data)
    changed = dict(_changed_inputs(run, config))
    in_corpus = [line for key, line in changed.items() if key.startswith(_CORPUS)]
    if len(in_corpus) < len(changed):
        raise _changed_error(run, list(changed.values()))
    try:
        corpus = read_as_begun(run, config.data)
    except UserError as error:
        if not changed:
            raise
        raise _changed_error(run, [*in_corpus, f"It can no longer be read: {error}"]) from error
    recorded = run.manifest().data
    if parts := [part for part, digest in corpus.digests().items() if digest != recorded.get(part)]:
        splits = dict.fromkeys(part if part == "dev" and config.data.dev else "train" for part in parts)
        files = {split: " or ".join(dict.fromkeys(config.data.files(split).values())) for split in splits}
        others = [f"data.{split}: {names} gives other examples" for split, names in files.items()]
        raise _changed_error(run, in_corpus or others)
    for line in in_corpus:
        warn(f"{line}, but the examples are the same.")
    return corpus


def checked_fork_step(job: Job, config: Config) -> int | None:
    """The step that the run was forked from, if it is a fork. Its parent must still have that very checkpoint."""
    manifest = job.folder.manifest()
    if not (manifest.forked_from and config.fork_from):
        return None
    parent, step = RunFolder(config.fork_from), manifest.forked_from["step"]
    if step not in parent.checkpoints.steps():
        again = job.command(assignment("fork_from", "COPY"))
        raise UserError(
            f"{job.folder} was forked from step {step:,} of {parent}, and that checkpoint is gone. Name a copy of that "
            f"run which has it, or one that is trained again with train.steps={step}:\n  {again}"
        )
    prefix = parent.checkpoints.prefix(step)
    if manifest.inputs.get("fork_from") not in (None, {"": CheckpointReader(str(prefix)).checksum()}):
        raise _changed_error(job.folder, [f"fork_from: {prefix} has changed"])
    return step


def check_sources(run: RunFolder, found: Mapping[str, list[dict[str, Any]]]) -> None:
    """`found` has the records of the sources as they are now."""
    changes, model = [], stored_config(run)["model"]
    for component, records in run.manifest().sources.items():
        # A demo's files are made on each machine, and a graph's holds the version of TensorFlow that wrote it.
        if any(map(is_demo, flatten(model.get(component, {})).values())):
            continue
        for old, new in zip(records, found.get(component, []), strict=False):
            changes += [f"model.{component}: {change}" for change in _changes_of_source(old, new)]
    if changes:
        raise _changed_error(run, changes)


def check_vocabularies(run: RunFolder, scratch: RunFolder) -> None:
    """It covers what no checksum does, such as another run's vocabulary, or the word list of an older run."""
    files = [file for file in sorted(scratch.vocab.glob("*.txt")) if (run.vocab / file.name).is_file()]
    if changed := [file.stem for file in files if file.read_bytes() != (run.vocab / file.name).read_bytes()]:
        config, lines = stored_config(run), []
        for name in changed:
            keys = (key.replace("*", name) for key in SOURCE_LOCATIONS if key.startswith("data.fields."))
            origin = next(filter(None, (lookup(config, key) for key in keys)), "the corpus")
            lines.append(f"data.fields.{name}: {origin} gives another vocabulary than {run.vocab / name}.txt")
        raise _changed_error(run, lines)


def _changed_inputs(run: RunFolder, config: Config) -> Iterator[tuple[str, str]]:
    """The key of each location that has changed, and a line that says so."""
    recorded, locations = run.manifest().inputs, input_locations(config)
    for key, now in input_checksums(config).items() if recorded else ():
        if (before := recorded.get(key, now)) != now:
            names = [name for name in before | now if name and before.get(name) != now.get(name)]
            yield key, f"{key}: {locations[key]} has changed" + (f", in {', '.join(names)}" if names else "")


def _changes_of_source(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """An older release recorded fewer checksums, and only those that both records have are compared."""
    if any(old.get(key) and new.get(key) and old[key] != new[key] for key in _CHECKSUMS):
        before, now = (record.get("path") or record.get("location") for record in (old, new))
        yield f"{now} has changed" if before == now else f"{now} is not what the run read from {before}"
    known = old.get("checksums", {}).values()
    yield from (f"{file} has changed" for file, new in new.get("checksums", {}).items() if known and new not in known)


def _changed_error(run: RunFolder, lines: list[str]) -> NotReproduced:
    return NotReproduced("\n  ".join([f"{run} cannot be reproduced from other inputs than it began with:", *lines]))
