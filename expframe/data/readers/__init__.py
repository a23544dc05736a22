"""The built-in readers: a file for each field, or one file of arrays, rows, JSON objects or labelled lines."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from expframe.config.data import DataConfig
from expframe.core.console import warn
from expframe.core.errors import UserError, suggest
from expframe.data.readers.arrays import Stored, is_npy, is_npz, read_npy, read_npz
from expframe.data.readers.base import Note, Record, Request
from expframe.data.readers.detection import SAMPLE, one_file
from expframe.data.readers.parallel import parallel
from expframe.files.inputs import open_input
from expframe.files.pipes import Paced
from expframe.files.text import decode_lines

__all__ = ["FileReader", "Record", "holds_arrays"]


def holds_arrays(location: str) -> bool:
    """Whether a file is an .npy or an .npz. It is opened, so it must not be a pipe."""
    if is_npz(location):
        return True
    with open_input(location) as stream:
        return is_npy(stream)


@dataclass(frozen=True)
class FileReader:
    data: DataConfig
    split: str
    fields: Sequence[str]
    note: Note = warn
    """Is told whatever was skipped or inferred."""
    classes: Collection[str] = ()
    """In prediction, the model's labels, which tell labelled lines from bare text."""
    idle: Callable[[], None] | None = None
    """In prediction, is called whenever the records so far have been given and a pipe has no more yet."""

    def check(self, files: Mapping[str, str]) -> None:
        """Refuses a split that names neither one file nor one for each field."""
        key = f"data.{self.split}."
        for name in files:
            if name not in (*self.fields, "path"):
                raise UserError(f"{key}{name} is not a field. {suggest(name, [*self.fields, 'path'], key)}")
            if name != "path" and "path" in files:
                raise UserError(
                    f"{key}path names one file for all fields, so {key}{name} cannot be given too. "
                    f'Replace the whole entry, as in "data.{self.split}={{path: FILE}}".'
                )
        for name in () if "path" in files else self.fields:
            if name not in files:
                raise UserError(f"{key}{name} is needed too. Add {key}{name}=FILE to the command.")

    @contextmanager
    def open(self, files: Mapping[str, str]) -> Iterator[tuple[dict[str, Stored], Iterator[Record]]]:
        """The fields that are stored as arrays, whole; and the records of the others. Each file is opened once."""
        shared = self._shared(files)
        arrays: dict[str, Stored] = {}
        lines: dict[str, Iterator[str]] = {}
        with ExitStack() as stack:
            for entry, location in ({"path": shared} if shared else {it: files[it] for it in self.fields}).items():
                request = self._request(location, self.fields if shared else [entry])
                if is_npz(location):
                    arrays |= read_npz(request)
                elif is_npy(stream := stack.enter_context(open_input(location))):
                    arrays |= read_npy(stream, request)
                elif shared:
                    yield {}, self.read_stream(stream, shared)
                    return
                else:
                    lines[entry] = decode_lines(stream, location, self.data.encoding)
            yield arrays, parallel(lines, arrays, files, self.split, self.note)

    def read(self, files: Mapping[str, str]) -> Iterator[Mapping[str, Any]]:
        with self.open(files) as (arrays, records):
            if not arrays:
                yield from records
                return
            for row in range(len(next(iter(arrays.values())).values)):
                yield next(records, dict[str, Any]()) | {name: it.values[row] for name, it in arrays.items()}
            next(records, None)  # Text that outlasts the arrays is refused here.

    def read_stream(self, stream: BinaryIO, name: str) -> Iterator[Record]:
        """The records of text that is open already."""
        at_hand = None
        if self.idle:
            paced = Paced(stream, self.idle)
            stream, at_hand = cast(BinaryIO, paced), paced.lines_at_hand(SAMPLE)
        yield from one_file(decode_lines(stream, name, self.data.encoding), self._request(name, self.fields), at_hand)

    def _shared(self, files: Mapping[str, str]) -> str | None:
        """The file that holds all fields, also where it is named once for each of its columns."""
        if "path" in files:
            return files["path"]
        if len(set(files.values())) == 1 and any(self.data.fields[name].column for name in self.fields):
            return next(iter(files.values()))
        return None

    def _request(self, location: str, fields: Sequence[str]) -> Request:
        wanted = {name: self.data.fields[name] for name in fields}
        return Request(location, self.split, wanted, self.data, self.note, self.classes)
