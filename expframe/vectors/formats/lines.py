"""What a line of a text file means. The fast parser may only ever agree with this."""

import re
from collections import Counter
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from expframe.vectors.source import Source

_SAMPLED_LINES = 100
_SAMPLED_BYTES = 1 << 16
_NUMBER = re.compile(rb"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]+")


class BadLine(Exception):
    """The message continues "line N ..."."""


def quoted(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace")) + ("..." if len(text) > 60 else "")


def sample_lines(source: Source, start: int) -> list[bytes]:
    """The first whole lines from an offset that are not blank."""
    lines: list[bytes] = []
    for match in _LINE.finditer(source.head, start):
        cut = match.end() == len(source.head) and not source.head_is_all
        enough = len(lines) == _SAMPLED_LINES or (len(lines) > 2 and match.start() - start > _SAMPLED_BYTES)
        if cut or enough:
            break
        if not match[0].isspace():
            lines.append(match[0])
    return lines


def usual_width(lines: list[bytes]) -> int:
    """How many values most lines have: a vote, because the odd line may be the first. 0 if most have none."""
    widths = Counter(map(_count_values, lines))
    if not widths or 2 * widths[0] > len(lines):
        return 0
    del widths[0]
    return widths.most_common(1)[0][0]


def looks_like_value(field: bytes) -> bool:
    """Whether a field is a number of a sort that words seldom are."""
    return bool(_NUMBER.fullmatch(field)) and not field.isalnum()


def _count_values(line: bytes) -> int:
    word, tab, values = line.strip().partition(b"\t")
    tab_ends_word = tab and not line[:1].isspace() and sum(map(looks_like_value, word.split()[1:])) < 2
    fields = values.split() if tab_ends_word else line.split()
    count = sum(1 for _ in takewhile(_NUMBER.fullmatch, reversed(fields)))
    return count - 1 if count == len(fields) and not tab_ends_word and not line[:1].isspace() else count


def parse_line(line: bytes, width: int) -> tuple[bytes, NDArray[np.float32], bool]:
    """The word, its values, and whether the word ends in a number that could also be a surplus value.

    The values are the last `width` fields and the word is all before them, so it may hold spaces or be one.
    """
    fields = line.rsplit(None, width)
    if len(fields) == width and line[:1].isspace():
        return line[: len(line) - len(line.lstrip()) - 1], _values(fields), False
    if len(fields) <= width:
        raise BadLine(
            f"has {_counted(len(fields) - 1)}, not {width:,}. The file may have been cut short or damaged: "
            "fetch it again, or remove the line."
        )
    gap = line[len(fields[0]) : line.index(fields[1], len(fields[0]))]
    word, values = (fields[0] + gap[:-1]).strip(b" \t"), _values(fields[1:])
    parts = word.split()
    # Joining two files runs two lines together if the first file has no last newline.
    if 1 < width < len(parts) and all(map(_NUMBER.fullmatch, parts[1:width])) and not _NUMBER.fullmatch(parts[-1]):
        raise BadLine(f"holds more than one vector. Put a newline before {quoted(parts[-1])} or the word in it.")
    set_off_by_tab = b"\t" not in word and b"\t" in gap
    if len(parts) < 2 or set_off_by_tab or not _NUMBER.fullmatch(parts[-1]):
        return word, values, False
    # "route 66" is a word if the values are not written like its number.
    if looks_like_value(parts[-1]) or not looks_like_value(fields[1]):
        raise BadLine(
            f"has {_counted(max(_count_values(line), width + 1))}, not {width:,}. Mend or remove the line; "
            f"if its word is {quoted(word)}, put a tab after that."
        )
    return word, values, True


def _counted(values: int) -> str:
    return "1 value" if values == 1 else f"{values:,} values"


def _values(fields: list[bytes]) -> NDArray[np.float32]:
    try:
        # Rounded to float64 and then to float32, as gensim does: rounding once would differ in rare last bits.
        exact = np.array(list(map(float, fields)))
    except ValueError:
        exact = None
    # Python reads 1_0 as ten.
    if exact is None or b"_" in b"".join(fields):
        stray = next(field for field in fields if not _NUMBER.fullmatch(field))
        raise BadLine(
            f"has {quoted(stray)} where one of its {_counted(len(fields))} should be. Mend or remove the line: "
            "numbers need decimal points, and spaces or tabs between them."
        )
    with np.errstate(over="ignore"):
        values = exact.astype(np.float32)
    finite = np.isfinite(values)
    if not finite.all():
        raise BadLine(
            f"has a value that is not finite in float32: {quoted(fields[int(finite.argmin())])}. Remove the line; "
            "the training that made the file may have diverged."
        )
    return values
