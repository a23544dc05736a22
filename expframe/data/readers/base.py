"""The protocols of readers: `Reader` for users' own, and `FormatReader` for the formats that are recognised."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, BinaryIO, ClassVar, Protocol, cast

import numpy as np

from expframe.config.data import DataConfig, FieldConfig
from expframe.core import UserError, console, listing
from expframe.data.fields import declare_fields
from expframe.files.inputs import open_input
from expframe.files.pipes import PacedStream
from expframe.files.text import decode_lines

PREDICTION_SPLIT = "input"
SAMPLE_LINES = 200
"""How many lines the format of a text file is told from."""
ENOUGH_LINES = 10
"""In fewer lines than this, a pattern such as a comma in each can be chance."""

_EXCEL_HINT = re.compile(r"sep=[,;|\t]")

Line = tuple[int, str]
"""A line's number, and its text."""


@dataclass(frozen=True)
class Split:
    """What a reader is asked for."""

    name: str
    """`train`, `dev`, `test`, or `input` in prediction."""
    files: Mapping[str, str]
    """The entries of `data.<name>`: `path`, or a file for each field."""
    columns: Mapping[str, str | int]
    """The fields to yield, each with its `column` setting, or its own name without one."""
    kinds: Mapping[str, str]
    """The `kind` of each of those fields."""
    encoding: str


class Reader(Protocol):
    """Reads the raw values of a split. Any class with this method can be named in `data.reader._target_`."""

    def read(self, split: Split) -> Iterable[Mapping[str, Any]]:
        """Yields one mapping of field to value for each example, in the same order every time."""


@dataclass(frozen=True)
class ReadRequest:
    """What the built-in readers are asked for: some fields of one split."""

    data: DataConfig
    split: str
    fields: Sequence[str]
    warn: Callable[[str], None] = console.warn
    """Is told of whatever was skipped or inferred."""
    classes: Collection[str] = ()
    """In prediction, the model's labels, which tell labelled lines from bare text."""
    on_idle: Callable[[], None] | None = None
    """In prediction, is called whenever all records so far have been yielded and a pipe has no more yet."""


class Record(dict[str, Any]):
    """An example that knows where it was read."""

    __slots__ = ("files", "line")

    def __init__(self, values: Iterable[tuple[str, Any]], files: Mapping[str, str], line: int) -> None:
        super().__init__(values)
        self.files, self.line = files, line

    def where(self, field: str) -> str:
        return f"{self.files[field]}, line {self.line:,}"


class StoredArrays(dict[str, tuple[np.ndarray, str]]):
    """By field: an array with a row for each example, and what messages call it."""

    def sizes(self) -> list[str]:
        return [f"{origin} has {len(values):,} rows" for values, origin in self.values()]

    def count_rows(self, split: str) -> int:
        if len(counts := {len(values) for values, _ in self.values()}) > 1:
            raise UserError(f"data.{split}: {' and '.join(self.sizes())}. They must match row for row.")
        return max(counts, default=0)

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        return ({name: values[row] for name, (values, _) in self.items()} for row in range(self.count_rows(split)))


class InputFile(ExitStack):
    """One file, and the fields that are wanted from it. Readers can look at its start without using it up.

    It is opened on first use and only once, so it may be a pipe. Leaving the `with` block closes it.
    """

    def __init__(
        self, request: ReadRequest, location: str, only: str | None = None, stream: BinaryIO | None = None
    ) -> None:
        """`only` is the field that it holds, if each field has a file. `stream` is its text, if that is open."""
        super().__init__()
        self.location, self.request, self.data, self.warn = location, request, request.data, request.warn
        self.declared = declare_fields(request.data)
        self.fields = {name: self.declared[name] for name in ([only] if only else request.fields)}
        self.columns = {name: field.config.column or name for name, field in self.fields.items()}
        self.has_one_field, self.is_stream = bool(only), bool(stream)
        self.predicting = request.split == PREDICTION_SPLIT
        # The stored format is that of the training data, and a model with one input takes bare lines as well.
        self.format = "auto" if self.predicting and len(self.fields) == 1 else self.data.format
        self.is_slow = False
        """Whether the sample is short because a pipe had no more lines yet."""
        self._stream, self._locations = stream, dict.fromkeys(self.fields, location)

    @cached_property
    def stream(self) -> BinaryIO:
        return self._stream or self.enter_context(open_input(self.location))

    @cached_property
    def sample(self) -> list[Line]:
        """Its first lines."""
        stream, available = self.stream, None
        if self.request.on_idle:
            paced = PacedStream(stream, self.request.on_idle)
            stream, available = cast(BinaryIO, paced), paced.available_lines(SAMPLE_LINES)
        self._rest = enumerate(decode_lines(stream, self.location, self.data.encoding), 1)
        self.is_slow, sample = available is not None, list(islice(self._rest, available or SAMPLE_LINES))
        return sample[1:] if sample and _EXCEL_HINT.fullmatch(sample[0][1]) else sample

    @cached_property
    def sample_texts(self) -> list[str]:
        """The lines of the sample that are not blank."""
        return [text for _, text in self.sample if text.strip()]

    def lines(self) -> Iterator[Line]:
        """All its lines. They can be gone through once."""
        return chain(self.sample, self._rest)

    def record(self, values: Iterable[Any], line: int) -> Record:
        """The values are in the order of `fields`."""
        return Record(zip(self.fields, values, strict=True), self._locations, line)

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.location}, line {line:,}: {message}")

    def find_column(self, column: str, names: Sequence[str]) -> int | None:
        """The index of a column among names. Case and spacing count only where they tell two names apart."""
        found = [index for index, name in enumerate(names) if name == column]
        found = found or [index for index, name in enumerate(names) if normalise_name(name) == normalise_name(column)]
        if len(found) > 1:
            raise UserError(
                f"{self.location}: columns {listing(index + 1 for index in found)} are all called {column}. "
                "Rename all but one, or set the field's `column` to a number."
            )
        return found[0] if found else None


class FormatReader(ABC):
    """Reads one file format. An instance serves one file, so `recognise` may keep what it finds out."""

    description: ClassVar[str]
    """The format in a user's words."""
    formats: ClassVar[tuple[str, ...]] = ()
    """The values of `data.format` that choose it. If there are none, it is tried whatever that setting is."""

    @abstractmethod
    def recognise(self, file: InputFile) -> bool:
        """Whether the file is in this format, going by its start and by `file.format`."""

    @abstractmethod
    def records(self, file: InputFile) -> Iterator[Mapping[str, Any]]:
        """A `file.record` for each example in a file that it has recognised."""

    def read(self, split: Split) -> Iterator[Mapping[str, Any]]:
        """The public `Reader` protocol, for a split whose `path` is a file in this format."""
        columns = {name: None if column == name else column for name, column in split.columns.items()}
        fields = {name: FieldConfig(kind, column=columns[name]) for name, kind in split.kinds.items()}
        data = DataConfig(fields, dict(split.files), encoding=split.encoding, format=(*self.formats, "auto")[0])
        if "path" not in split.files:
            raise UserError(f"{type(self).__name__} reads one file for all fields. Name it in data.{split.name}.path.")
        with InputFile(ReadRequest(data, split.name, list(fields)), split.files["path"]) as file:
            if not self.recognise(file):
                raise UserError(f"{file.location} cannot be read as {self.description}.")
            yield from self.records(file)


class ArrayReader(FormatReader):
    """Reads a binary format that stores each field whole, so that its column needs no copy."""

    @abstractmethod
    def arrays(self, file: InputFile) -> StoredArrays:
        """The array of each wanted field."""

    def records(self, file: InputFile) -> Iterator[Mapping[str, Any]]:
        return self.arrays(file).rows(file.request.split)


def normalise_name(name: str) -> str:
    """A column's name without the differences in case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
