"""What a run keeps of its corpus: how it was read, which rows are its dev set, and what has been trained on."""

import zipfile
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from expframe.config.data import DataConfig
from expframe.config.structure import structure
from expframe.core import UserError, naming_key
from expframe.data.columns import Examples
from expframe.data.corpus import ALL_FOLDS, Corpus
from expframe.data.fields import declare_fields
from expframe.data.origins import Layout, Precedent
from expframe.data.reading import read_split
from expframe.files.outputs import replacing
from expframe.files.run_files import MANIFEST
from expframe.runs.folder import RunFolder
from expframe.runs.manifest import RESTORE_ADVICE


@dataclass(frozen=True)
class StoredExamples:
    """The content of examples.npz, whose arrays have these names."""

    trained: np.ndarray
    """The fingerprint of each input that the run trains on, or that a run before it in a line of forks did."""
    held_out: np.ndarray
    """The same of its dev set."""
    dev_rows: np.ndarray
    """The rows of the training file that are split off as the dev set, if any are."""

    @classmethod
    def of(cls, corpus: Corpus, parent: "StoredExamples | None" = None) -> "StoredExamples":
        trained, held_out = (examples.fingerprints(corpus.data.identifying) for examples in (corpus.train, corpus.dev))
        dev_rows = corpus.dev.rows[:0] if corpus.data.dev else corpus.dev.rows
        return cls(np.union1d(trained, parent.trained) if parent else trained, held_out, dev_rows)

    @classmethod
    def load(cls, run: RunFolder) -> "StoredExamples":
        try:
            with run.examples.open("rb") as file, np.load(file) as arrays:
                return cls(arrays["trained"], arrays["held_out"], arrays["dev_rows"])
        except (OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile) as error:
            raise UserError(f"{run.examples} is missing or damaged. {RESTORE_ADVICE}") from error

    def save(self, run: RunFolder) -> None:
        with replacing(run.examples) as file:
            np.savez(file, trained=self.trained, held_out=self.held_out, dev_rows=self.dev_rows)


def corpus_record(corpus: Corpus, has_own_dev_rows: bool = False, literal: bool = False) -> dict[str, Any]:
    """What run.json says of a corpus. `has_own_dev_rows` if `data.split_seed` alone does not give its dev set."""
    splits = {
        split: {"examples": len(examples), "files": list(map(asdict, examples.origin.layouts))}
        for split, examples in (("train", corpus.train), ("dev", corpus.dev))
    }
    return splits | {"has_own_dev_rows": has_own_dev_rows, "literal": literal}


def without_doubts(data: DataConfig) -> DataConfig:
    """For a run that has begun, whose files' doubtful format can by now only be warned of."""
    return replace(data, allow=(*data.allow, "format"))


def reads_literally(run: RunFolder) -> bool:
    """A run of the first release does, and so does a fork of one on the same corpus. See `Precedent`."""
    return bool((record := run.manifest().corpus).get("literal", not record))


def read_as_begun(run: RunFolder, data: DataConfig) -> Corpus:
    """The corpus, read and split as on the run's first start."""
    corpus = Corpus.read(without_doubts(data), reads_literally(run))
    if run.manifest().corpus.get("has_own_dev_rows") and not data.dev:
        return corpus.with_dev_rows(StoredExamples.load(run).dev_rows)
    return corpus


def read_scored(run: RunFolder, data: DataConfig, split: str) -> Examples:
    """A trained run's `dev` or `test` examples: from that split's files, or split off data.train as the run began."""
    if data.files(split):
        return read_split(data, split, precedent_of(run, data))
    if split == "test" and not data.folds:
        raise UserError("split=test needs a test set. Name its files in data.test.")
    corpus = read_as_begun(run, data)
    part, digest = ("dev set", "dev") if split == "dev" else ("fold", ALL_FOLDS)
    if corpus.digests()[digest] != run.manifest().data.get(digest):
        raise UserError(
            f"data.train has changed since {run} began, so a {part} split off it now would hold other "
            "examples, and some that were trained on. Name the original corpus in data.train, or the examples to "
            f"score in data.{split}."
        )
    return corpus.held_out[split]


def precedent_of(run: RunFolder, data: DataConfig) -> Precedent:
    """What the run's training data has settled for the files that it is given to score or to answer."""
    labels = [name for name, field in declare_fields(data).items() if field.is_label]
    classes = {name: tuple(sorted(run.load_vocabulary(name).tokens)) for name in labels}
    with naming_key(f"{run.path / MANIFEST} is damaged"):
        record = structure(dict[str, Any], run.manifest().corpus.get("train", {}), "corpus.train")
        layouts = structure(list[Layout], record.get("files", []), "corpus.train.files")
    return Precedent(classes, layouts[0] if len(layouts) == 1 else None)
