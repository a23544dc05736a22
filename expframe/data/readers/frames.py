"""Reads Parquet and Arrow files, and any other polars frame. Polars is imported only once such a file is found."""

import io
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from expframe.core import UserError
from expframe.data.readers.base import SAMPLE_LINES, BinaryReader, InputFile, Record
from expframe.data.readers.profiles import Profile
from expframe.data.readers.tables.dialects import Dialect, Row
from expframe.data.readers.tables.sample import TableSample

if TYPE_CHECKING:
    import polars as pl

_ROWS_AT_ONCE = 10_000


class FrameReader(BinaryReader):
    """A file of named and typed columns. It is loaded whole."""

    signature: ClassVar[bytes]

    @abstractmethod
    def load(self, content: bytes) -> "pl.DataFrame": ...

    def recognise(self, file: InputFile) -> bool:
        return bool(re.match(self.signature, file.start, re.DOTALL))

    def columns(self, file: InputFile) -> list[Profile]:
        frame = _flattened(self._frame(file))
        return [Profile(name, _sample(frame[name])) for name in frame.columns]

    def records(self, file: InputFile) -> Iterator[Record]:
        return frame_records(file, self._frame(file), self.description)

    def _frame(self, file: InputFile) -> "pl.DataFrame":
        import polars as pl

        try:
            return self.load(file.stream.read())
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise UserError(
                f"{file.location} cannot be read as {self.description}: {reason}. It may have been cut short."
            ) from error


class ParquetReader(FrameReader):
    description = "Parquet"
    signature = rb"PAR1[\x00-\x08\x0e-\x1f]"

    def load(self, content: bytes) -> "pl.DataFrame":
        import polars as pl

        return pl.read_parquet(io.BytesIO(content))


class ArrowReader(FrameReader):
    """Arrow's file format, which is Feather's too, and its stream format, in which Hugging Face saves data sets."""

    description = "Arrow"
    signature = rb"ARROW1\x00|\xff{4}.{3}\x00.\x00\x00\x00"

    def load(self, content: bytes) -> "pl.DataFrame":
        import polars as pl

        return (pl.read_ipc if content.startswith(b"ARROW1") else pl.read_ipc_stream)(io.BytesIO(content))


def frame_records(file: InputFile, frame: "pl.DataFrame", form: str) -> Iterator[Record]:
    """An example for each row, with the values that the same rows would have in CSV. `form` names the format."""
    if not frame.height or not frame.width:
        return
    frame = _flattened(frame)
    indices = choose_columns(file, frame.columns, [_sample(column) for column in frame.iter_columns()], form)
    chosen = [frame.to_series(index) for index in indices]
    names, has_nulls = [column.name for column in chosen], any(column.has_nulls() for column in chosen)
    for start in range(0, frame.height, _ROWS_AT_ONCE):
        rows = zip(*(_values(column.slice(start, _ROWS_AT_ONCE)) for column in chosen), strict=True)
        for row, values in enumerate(rows, start + 1):
            yield file.record(_without_nulls(values, names, row, file) if has_nulls else values, row)


def choose_columns(
    file: InputFile, names: Sequence[str], samples: Sequence[Sequence[str]] = (), form: str = "columns"
) -> list[int]:
    """The index of the column for each of `file.fields`, found as it is below the header of a CSV file.

    `samples` has the first values of each column, which tell a label from a text where the names do not.
    """
    file.data, file.unit = replace(file.data, header=True), "row"
    rows = [Row(number, list(cells)) for number, cells in enumerate([names, *zip(*samples, strict=True)])]
    indices = [index % len(names) for index in TableSample(file, Dialect.of_cells(len(names)), rows).named_indices()]
    file.describe(form, [index + 1 for index in indices], [names[index] for index in indices])
    return indices


def _flattened(frame: "pl.DataFrame") -> "pl.DataFrame":
    """As in JSON, a nested value is a column with a dotted name, such as translation.de."""
    import polars as pl

    def flat(column: pl.Series) -> Iterator[pl.Series]:
        if column.dtype != pl.Struct:
            yield column
            return
        for part in column.struct.unnest().iter_columns():
            yield from flat(part.alias(f"{column.name}.{part.name}"))

    return pl.DataFrame({part.name: part for column in frame.iter_columns() for part in flat(column)})


def _sample(column: "pl.Series") -> list[str]:
    import polars as pl

    head = column.head(SAMPLE_LINES)
    if head.dtype in (pl.Array, pl.Binary):  # These may be whole images.
        return [f"{row}: {head.dtype}" for row in range(len(head))]
    return ["" if value is None else str(value) for value in head.to_list()]


def _values(column: "pl.Series") -> Iterator[Any]:
    """Single values become text, as in CSV. Lists stay lists, as in JSON, and arrays keep their type, as in .npz."""
    import polars as pl

    filled = column.drop_nulls()
    if isinstance(filled.dtype, pl.Array):
        values = iter(filled.to_numpy())
    elif filled.dtype.is_nested() or filled.dtype == pl.Binary:
        values = iter(filled.to_list())
    else:
        # Polars writes a float32 with the digits that it has, where Python would add others.
        values = map(str, (filled.cast(pl.String) if filled.dtype.is_float() else filled).to_list())
    return (None if is_null else next(values) for is_null in column.is_null())


def _without_nulls(values: Sequence[Any], columns: Sequence[str], row: int, file: InputFile) -> Sequence[Any]:
    """Refuses a null, unless some field's `ignore` drops the row. It may spell a null as null, NaN or ''."""
    if not (nulls := [index for index, value in enumerate(values) if value is None]):
        return values
    fields, filled = list(file.fields.values()), list(values)
    for index in nulls:
        filled[index] = next(filter(fields[index].is_ignored, ("null", "NaN")), "")
    if not file.predicting and any(field.is_ignored(value) for field, value in zip(fields, filled, strict=True)):
        return filled
    advice = "." if file.predicting else f", or drop such rows with {fields[nulls[0]].advice_to_ignore(['null'])}"
    raise file.error(row, f"column {columns[nulls[0]]} is null. Give it a value{advice}")
