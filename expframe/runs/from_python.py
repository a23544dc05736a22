"""Resolves a call of `expframe.train` to a job, in which the examples that it was given are files like any others."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from expframe.config.data import SPLITS
from expframe.config.overrides import parse
from expframe.config.tree import flatten, within
from expframe.core import UserError, explaining_full_disk, suggest
from expframe.data.given_tables import make_tables
from expframe.runs.job import Job, resolve
from expframe.runs.tables import file_name, has_table, table_location


@contextmanager
def training_job(arguments: Sequence[str], data: Mapping[str, Any]) -> Iterator[Job]:
    """The files are temporary. The run takes its copy once it has accepted them, so refused ones leave nothing."""
    splits = _checked_splits(data, arguments)
    if not splits:
        yield _resolve(arguments)
        return
    # The digests name the run, and depend on the fields. So those are resolved first, with stand-ins for the tables.
    with redirect_stdout(io.StringIO()):
        config = _resolve([*arguments, *(_override(split, "0" * 64) for split in splits)]).raw_config
    if config.data.reader:
        raise UserError("data.reader reads files, so it cannot be used with `data`. Add data.reader=null.")
    if config.cluster.is_local:
        raise UserError("the processes of a cluster cannot see `data`. Save it as a file, and name that in data.train.")
    tables = make_tables(splits, config.data)
    job = _resolve([*arguments, *(_override(split, table.digest) for split, table in tables.items())])
    with TemporaryDirectory(prefix="expframe-") as folder:
        origins = {}
        for split, table in tables.items():
            table.frame.write_parquet(buffer := io.BytesIO())
            location = table_location(split, table.digest)
            origins[path := Path(folder, file_name(location))] = table.origin
            # The run's own copy is read if it has one, because the corpus cache finds a file by its path.
            if not has_table(job.folder, location, buffer.getvalue()):
                with explaining_full_disk(path):
                    path.write_bytes(buffer.getvalue())
        try:
            yield replace(job, given_tables=Path(folder))
        except UserError as error:
            for path, origin in origins.items():  # The caller knows nothing of these files.
                error.args = (str(error).replace(str(path), origin).replace(f" {path.name}", f" {origin}"),)
            raise


def _resolve(arguments: Sequence[str]) -> Job:
    if (mode := (job := resolve(arguments)).raw_config.mode) != "train":
        raise UserError(f"expframe.train only trains. For mode={mode}, use expframe.load.")
    return job


def _override(split: str, digest: str) -> str:
    """It replaces the whole entry, in which an experiment may have named a file for each field."""
    return f"data.{split}={{path:{table_location(split, digest)}}}"


def _checked_splits(data: Mapping[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise UserError(
            f'data has the examples by split, as in data={{"train": frame}}, and is no {type(data).__name__}.'
        )
    splits = {split: examples for split, examples in data.items() if examples is not None}
    typed = flatten({override.key: override.value for override in parse(arguments)})
    for split in splits:
        if split not in SPLITS:
            raise UserError(f"data has the examples by split, and {split!r} is none. {suggest(str(split), SPLITS)}")
        for key in (key for key in typed if within(key, [f"data.{split}"])):
            raise UserError(f'data["{split}"] and {key} both give the {split} set. Leave one out.')
    return splits
