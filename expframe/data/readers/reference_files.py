"""A list of files for one answer, as in `data.test.target=[a.de,b.de]`: each holds one reference for every example."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from expframe.config.data import DataConfig
from expframe.core import UserError
from expframe.data.fields import declare_fields
from expframe.data.readers.base import ReadRequest, Record
from expframe.data.references import as_answer


def check_lists(data: DataConfig, split: str) -> None:
    """Refuses a list of files where it cannot mean references."""
    answers = [name for name, field in declare_fields(data).items() if field.is_text and field.config.answer]
    for name, entry in getattr(data, split).items():
        key = f"data.{split}.{name}"
        if isinstance(entry, str) or (name not in (*data.fields, "path") and not data.reader):
            continue
        if not entry:
            raise UserError(f"{key} is an empty list. Name a file.")
        if data.reader:
            raise UserError(f"{key}: data.reader takes no list of files. It can yield a list of references instead.")
        if name not in answers:
            raise UserError(
                f"{key} takes one file: a list is for the references of a text answer. "
                f'To read files one after another, name a pattern, as in "{key}=part-*.txt".'
            )


def further_files(request: ReadRequest, files: Mapping[str, str]) -> dict[str, str]:
    """The entries that are not the first of their list, such as `target[1]`, each with its field."""
    fields = {entry: entry.partition("[")[0] for entry in files}
    return {entry: name for entry, name in fields.items() if entry != name and name in request.fields}


def merge_references(records: Iterable[Mapping[str, Any]], further: Mapping[str, str]) -> Iterator[Record]:
    """Makes one answer of each record's lines from a list of files."""
    entries = {name: [name, *(entry for entry in further if further[entry] == name)] for name in further.values()}
    for record in cast(Iterable[Record], records):
        for name, its_entries in entries.items():
            record[name] = as_answer([record.pop(entry) for entry in its_entries])
        yield record
