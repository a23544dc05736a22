"""Refuses an `output` or `predictions` that would destroy something that the command, or its run, was made from."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from expframe.config.data import SPLITS
from expframe.config.schema import Config
from expframe.config.structure import structure, unstructure
from expframe.config.tree import flatten, within
from expframe.core import UserError
from expframe.files.locations import Location, is_local, parse_location
from expframe.files.outputs import refuse_run_file
from expframe.files.run_files import is_own_file
from expframe.files.shards import find_shards
from expframe.runs.folder import RunFolder
from expframe.runs.job import Job, stored_config

_FILE_KEYS = (
    "input",
    "data.fields.*.vocab.path",
    "model.*.path",
    *(f"model.*.init.{key}" for key in ("vectors", "word_list", "arrays", "checkpoint")),
)


def check_output(job: Job) -> None:
    """Files are compared by identity, so no link and no other spelling of a path gets past."""
    outputs = {key: getattr(job.raw_config, key) for key in ("output", "predictions")}
    files = {key: location for key, location in outputs.items() if location not in (None, "-")}
    if len({Location(location).path.resolve() for location in files.values()}) < len(files):
        raise UserError(f"output and predictions both name {files['output']}. Give each a file of its own.")
    for key, location in files.items():
        _check_file(job, key, location)


def _check_file(job: Job, key: str, output: str) -> None:
    path = Location(output).path
    refuse_run_file(path, key)
    _refuse_joining_corpus(job.raw_config, key, path)
    # A pipe or a device is written to, and not replaced.
    if not (path.is_file() or path.is_dir()):
        return
    for role, file in _protected_files(job):
        with suppress(OSError, ValueError):  # A trained run's sources may be gone.
            if file.exists() and any(map(path.samefile, [file, *file.resolve().parents])):
                raise UserError(f"{key}: writing {output} would destroy {role}. Name another path.")


def _refuse_joining_corpus(config: Config, key: str, path: Path) -> None:
    """A new file in a split's folder, or one that its pattern matches, would be read as examples from then on."""
    for split in SPLITS if config.data.reader is None else ():
        for name, location in config.data.files(split).items():
            corpus = Location(location).path
            is_match = not corpus.exists() and path.absolute().match(str(corpus))
            if is_local(location) and (is_match or corpus.resolve() in path.resolve().parents):
                raise UserError(
                    f"{key}: {path} would be a part of the corpus in data.{split}.{name}. Name another path."
                )


def _protected_files(job: Job) -> Iterator[tuple[str, Path]]:
    """Each file, after the words that tell the user what it is."""
    config = job.raw_config
    yield from _named_files(config)
    if config.mode in ("predict", "score") and config.input in (None, "-"):
        yield "the file that is the standard input", Path("/dev/stdin")
    for run in [job.folder, *map(RunFolder, config.ensemble or ())] if config.mode != "report" else ():
        # The command may have named other files than those that the run needs to continue.
        yield from _named_files(structure(Config, stored_config(run)))
        # A part of the run may be a link to another disk, where nothing shows whose files these are.
        files = (file for depth in ("*", "*/*") for file in run.path.glob(depth))
        yield from ((f"{file}, one of the run's own files", file) for file in files if is_own_file(run.path, file))


def _named_files(config: Config) -> Iterator[tuple[str, Path]]:
    locations = {key: value for key, value in flatten(unstructure(config)).items() if within(key, _FILE_KEYS)}
    locations |= flatten({split: config.data.files(split) for split in SPLITS}, "data.")
    for key, location in locations.items():
        if isinstance(location, str) and is_local(location):
            with suppress(UserError):  # A setting of a user's class need not be a location.
                yield from (
                    (f"the file that {key} names", parse_location(shard).path) for shard in find_shards(location)
                )
