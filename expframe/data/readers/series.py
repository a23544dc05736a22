"""Reads the shards of a split one after another, as if they were one file."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from expframe.core import UserError
from expframe.data.findings import Finding
from expframe.data.origins import Layout
from expframe.data.readers.base import ReadRequest
from expframe.files.locations import display_name
from expframe.files.shards import find_shards

Files = Mapping[str, str]
"""A location for each field, or one `path` for all."""
Records = Iterator[Mapping[str, Any]]


def split_into_shards(files: Files, split: str) -> list[Files]:
    """The files of each shard. Where each field has a pattern, their matches are paired in order."""
    found = {entry: find_shards(location) for entry, location in files.items()}
    if len(set(map(len, found.values()))) > 1:
        counts = " and ".join(f"{files[entry]} matches {len(shards):,}" for entry, shards in found.items())
        raise UserError(f"data.{split}: each field needs the same number of files, but {counts}.")
    return [dict(zip(found, shard, strict=True)) for shard in zip(*found.values(), strict=True)] or [files]


def read_shards(
    request: ReadRequest, patterns: Files, shards: Sequence[Files], read: Callable[[ReadRequest, Files], Records]
) -> Records:
    """The first shard with examples settles the names of the columns, and a later one of another form is doubted."""
    first: dict[str, Layout] = {}
    precedent = request.precedent
    for files in shards:
        records = read(shard := replace(request, precedent=precedent, layouts={}), files)
        if (record := next(records, None)) is None:
            continue
        if not first:
            first = shard.layouts
            for field, layout in first.items():
                pattern = display_name(patterns.get(field) or patterns["path"])
                request.layouts[field] = replace(layout, file=f"{pattern} ({len(shards):,} files)")
            if len(first) == 1 and precedent.layout is None:
                precedent = replace(precedent, layout=next(iter(first.values())))
        for field, layout in shard.layouts.items():
            if field in first and not _agree(first[field], layout):
                message = (
                    f"{layout.file} is read as {layout}, but {first[field].file} as {first[field]}. "
                    "Narrow the pattern to files of one form, or set each field's `column`."
                )
                request.note(Finding(message, "format", refuses=True))
        yield record
        yield from records


def _agree(first: Layout, later: Layout) -> bool:
    """Named columns may come in any order. A file that was cut into shards has its header in the first alone."""
    forms = {re.sub(r' with(out)? a header| ".*"', "", layout.form) for layout in (first, later)}
    if first.names and later.names:
        return len(forms) == 1
    return len(forms) == 1 and first.columns == later.columns
