"""The protocols of readers: `Reader` for users' own, and `FormatReader` for the formats that are recognised."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from itertools import chain, islice
from typing import Any, BinaryIO, ClassVar, Protocol, cast

import numpy as np

from expframe.config.data import DataConfig, FieldConfig
from expframe.core import UserError, listing
from expframe.data.fields import Field, TokenField, declare_fields
from expframe.data.findings import Finding, report
from expframe.data.origins import Layout, Precedent
from expframe.data.readers.profiles import Profile, normalise_name
from expframe.data.readers.several_columns import combine, parts_of
from expframe.data.readers.unsupported import open_corpus
from expframe.files.inputs import Bundle
from expframe.files.locations import display_name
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
    columns: Mapping[str, str | int | Sequence[str | int]]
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
    precedent: Precedent = field(default_factory=Precedent)
    findings: list[Finding] | None = None
    """Gathers whatever was skipped, inferred or doubted. Without it, each is reported at once."""
    layouts: dict[str, Layout] = field(default_factory=dict)
    """Gathers what was decided about each file, by the first of its fields."""
    on_idle: Callable[[], None] | None = None
    """In prediction, is called whenever all records so far have been yielded and a pipe has no more yet."""

    def note(self, finding: Finding) -> None:
        if self.findings is None:
            report([finding], self.data.allow)
        else:
            self.findings.append(finding)


class Record(dict[str, Any]):
    """An example that knows where it was read."""

    __slots__ = ("files", "line", "unit")

    def __init__(
        self, values: Iterable[tuple[str, Any]], files: Mapping[str, str], line: int, unit: str = "line"
    ) -> None:
        super().__init__(values)
        self.files, self.line, self.unit = files, line, unit

    def where(self, field: str, number: int) -> str:
        """`number` counts the examples, and stands in where the example has no line of its own."""
        return f"{self.files[field]}, " + (f"{self.unit} {self.line:,}" if self.line else f"example {number:,}")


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
        self.location, self.request, self.data, self.precedent = location, request, request.data, request.precedent
        self.declared = declare_fields(request.data)
        self.wanted = {name: self.declared[name] for name in ([only] if only else request.fields)}
        self._set_fields({name: {name: field} if only else parts_of(field) for name, field in self.wanted.items()})
        self.has_one_field, self.is_stream = bool(only), bool(stream)
        self.predicting = request.split == PREDICTION_SPLIT
        # The stored format is that of the training data, and a model with one input takes bare lines as well.
        self.format = "auto" if self.predicting and len(self.wanted) == 1 else self.data.format
        self.is_slow = False
        """Whether the sample is short because a pipe had no more lines yet."""
        self.unit = "line"
        """What messages call the numbered parts of the file."""
        self._stream, self.locations = stream, dict.fromkeys(self.wanted, location)
        self._count = 0
        self._classes = {name: set(classes) for name, classes in self.precedent.classes.items()}

    def _set_fields(self, parts: Mapping[str, Mapping[str, Field]]) -> None:
        self._parts = parts
        self.fields = {part: field for its_parts in parts.values() for part, field in its_parts.items()}
        """What a reader is to find. A field of several columns is here once for each, and `record` joins them."""
        self.columns = {name: cast(str | int, field.config.column or name) for name, field in self.fields.items()}
        self.joins_columns = self.fields.keys() != self.wanted.keys()
        self._column_names = {name: str(column) for name, column in self.columns.items()}

    def expect_whole_values(self) -> None:
        """For a file without columns, in which a field of several is one value already."""
        fields = self.wanted.items()
        self._set_fields(
            {name: {name: replace(field, config=replace(field.config, column=None))} for name, field in fields}
        )

    @cached_property
    def content(self) -> BinaryIO | Bundle:
        return self._stream or self.enter_context(open_corpus(self.location))

    @property
    def stream(self) -> BinaryIO:
        if isinstance(self.content, Bundle):
            raise self.content.refusal
        return self.content

    @property
    def start(self) -> bytes:
        """Its first bytes, if it is one file."""
        return b"" if isinstance(self.content, Bundle) else cast(BufferedReader, self.content).peek(64)[:64]

    @cached_property
    def sample(self) -> list[Line]:
        """Its first lines."""
        stream, available = self.stream, None
        if self.request.on_idle:
            paced = PacedStream(stream, self.request.on_idle)
            stream, available = cast(BinaryIO, paced), paced.available_lines(SAMPLE_LINES)
        lines = decode_lines(stream, self.location, self.data.encoding, may_be_json=not self.has_one_field)
        self._rest = enumerate(lines, 1)
        self.is_slow, sample = available is not None, list(islice(self._rest, available or SAMPLE_LINES))
        return sample[1:] if sample and not self.has_one_field and _EXCEL_HINT.fullmatch(sample[0][1]) else sample

    @cached_property
    def sample_texts(self) -> list[str]:
        """The lines of the sample that are not blank."""
        return [text for _, text in self.sample if text.strip()]

    @cached_property
    def label_and_text(self) -> tuple[str, str] | None:
        """The names of the two fields, if the config has just a label, a set of labels or a number, and a text."""
        texts = [name for name, field in self.declared.items() if field.is_text]
        labels = [name for name, field in self.declared.items() if field.is_scalar or field.is_label_set]
        return (labels[0], texts[0]) if len(texts) == len(labels) == 1 and len(self.declared) == 2 else None

    def lines(self) -> Iterator[Line]:
        """All its lines. They can be gone through once."""
        return chain(self.sample, self._rest)

    def record(self, values: Iterable[Any], line: int) -> Record:
        """The values are in the order of `fields`."""
        pairs: Iterable[tuple[str, Any]] = zip(self.fields, values, strict=True)
        self._count += 1
        if self.joins_columns:
            cells = dict(pairs)
            pairs = ((name, self._join(name, cells, line)) for name in self.wanted)
        return Record(pairs, self.locations, line, self.unit)

    def _join(self, name: str, cells: Mapping[str, Any], line: int) -> Any:
        if name in cells:
            return cells[name]
        field, parts = self.wanted[name], self._parts[name]
        for part in parts if field.config.ignore and not self.predicting else ():
            if field.is_ignored(cells[part]):  # That drops the whole example.
                return cells[part]
        try:
            return combine(field, [self._column_names[part] for part in parts], [cells[part] for part in parts])
        except ValueError as error:
            raise UserError(
                f"{self.where(line) if line else f'{self.location}, example {self._count:,}'}: {error}"
            ) from error

    def where(self, line: int) -> str:
        """Line 0 is the whole file, as for the names of a frame's columns."""
        return f"{self.location}, {self.unit} {line:,}" if line else self.location

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.where(line)}: {message}")

    def warn(self, message: str) -> None:
        self.request.note(Finding(message))

    def doubt(self, message: str) -> None:
        """Refuses an ambiguous file. Reading goes on regardless for a run that has already begun on it."""
        self.request.note(Finding(message, "format", refuses=True))

    def correct(self, message: str) -> bool:
        """Whether to depart from the literal reading of the file, which `message` then explains."""
        if not self.precedent.literal:
            self.warn(message)
        return not self.precedent.literal

    def describe(
        self, form: str, columns: Sequence[int] = (), names: Sequence[str] = (), may_have_header: bool = False
    ) -> None:
        """Notes how it is read, for users to see. The columns' numbers and names are in the order of `fields`."""
        fields = list(self.fields)
        numbers = dict(zip(fields, columns, strict=False))
        named = dict(zip(fields, map(str.strip, names), strict=False))
        self._column_names |= {part: name for part, name in named.items() if isinstance(self.columns[part], int)}
        layout = Layout(display_name(self.location), form, list(self.wanted), numbers, named, may_have_header)
        self.request.layouts[layout.fields[0]] = layout

    def is_class(self, value: str) -> bool:
        """Whether a cell or a word is a class of the training data."""
        fields = ((self.declared[name], classes) for name, classes in self._classes.items())
        return any(classes.intersection(cast(TokenField, field).tokenizer.split(value)) for field, classes in fields)

    def trained_name(self, field: str) -> str | None:
        """What the training file called a field's column, unless its `column` has been set to another since."""
        if (layout := self.precedent.layout) is None:
            return None
        is_same = self.fields[field].config.column in (None, layout.columns.get(field))
        return layout.names.get(field) if is_same else None

    def keys_of(self, field: str) -> list[str]:
        """The names to look for where columns have no order, so that a `column` that is a number cannot choose one."""
        name = column if isinstance(column := self.columns[field], str) else field
        return list(filter(None, (name, self.trained_name(field))))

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
    has_columns: ClassVar[bool] = False
    """Whether it can find several columns for one field."""

    @abstractmethod
    def recognise(self, file: InputFile) -> bool:
        """Whether the file is in this format, going by its start and by `file.format`."""

    @abstractmethod
    def records(self, file: InputFile) -> Iterator[Mapping[str, Any]]:
        """A `file.record` for each example in a file that it has recognised. It may `file.describe` its columns."""

    def columns(self, file: InputFile) -> list[Profile]:
        """A sample of all the columns of a file that it has recognised, if the format has any."""
        return []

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


class BinaryReader(FormatReader):
    """Reads a format that is not lines of text. It goes by `file.start` or `file.content`, and never by the sample."""

    has_columns = True


class ArrayReader(BinaryReader):
    """Reads a binary format that stores each field whole, so that its column needs no copy."""

    has_columns = False

    @abstractmethod
    def arrays(self, file: InputFile) -> StoredArrays:
        """The array of each wanted field."""

    def records(self, file: InputFile) -> Iterator[Mapping[str, Any]]:
        return self.arrays(file).rows(file.request.split)


def index_of(column: int, count: int) -> int | None:
    """The index of a numbered column among `count`. Negative numbers count from the end."""
    return range(count)[column - 1 if column > 0 else column] if abs(column) <= count else None
