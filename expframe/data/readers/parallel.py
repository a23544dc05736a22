"""Reads a file for each field, an example a line."""

from collections.abc import Iterator, Mapping
from itertools import repeat, zip_longest

from expframe.core.errors import UserError
from expframe.data.readers.arrays import Stored
from expframe.data.readers.base import Note, Record


def parallel(
    lines: Mapping[str, Iterator[str]], arrays: Mapping[str, Stored], files: Mapping[str, str], split: str, note: Note
) -> Iterator[Record]:
    """The records of the text files, which must match one another and the arrays."""
    sizes = [f"{it.origin} has {len(it.values):,} rows" for it in arrays.values()]
    if len(rows := {len(it.values) for it in arrays.values()}) > 1:
        raise UserError(f"data.{split}: {' and '.join(sizes)}. They must match row for row.")
    # The arrays take part as one more file, with no blank line.
    streams = [*lines.values(), *(repeat("row", count) for count in rows if lines)]
    blank = 0
    for number, values in enumerate(zip_longest(*streams), 1):
        if None in values:
            rests = [_rest(value, stream) for value, stream in zip(values, streams, strict=True)]
            if any(has_text for _, has_text in rests):
                counts = [f"{files[it]} has {number - 1 + n:,} lines" for it, (n, _) in zip(lines, rests, strict=False)]
                raise UserError(f"data.{split}: {' and '.join(counts + sizes)}. They must match line for line.")
        elif any(map(str.strip, values)):
            yield Record(zip(lines, values, strict=False), files, number)
        else:
            blank += 1
    if blank:
        note(f"data.{split}: skipped {blank:,} of the lines, which are empty in every file.")


def _rest(line: str | None, stream: Iterator[str]) -> tuple[int, bool]:
    """How many lines are left, from this one on, and whether any has text."""
    count, has_text = int(line is not None), bool(line and line.strip())
    for line in stream:
        count, has_text = count + 1, has_text or bool(line.strip())
    return count, has_text
