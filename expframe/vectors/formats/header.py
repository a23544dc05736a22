"""The line "COUNT WIDTH" that starts a word2vec file, text or binary."""

import re
from dataclasses import dataclass

from expframe.core.errors import UserError
from expframe.vectors.limits import MOST_VALUES, MOST_VECTORS
from expframe.vectors.source import Source

_HEADER = re.compile(rb"\s*(\d{1,100})[ \t]+(\d{1,100})[ \t]*(?:\r*\n|\r|\Z)")


@dataclass(frozen=True)
class Header:
    count: int
    width: int
    # The offset of what follows it.
    end: int

    def check(self, source: Source) -> None:
        line = source.head[: self.end].rstrip().count(b"\n") + 1
        if self.count > MOST_VECTORS or not 0 < self.width <= MOST_VALUES:
            raise UserError(
                f"{source.location}, line {line:,}: the header announces {self.count:,} vectors of {self.width:,} "
                f"values, and the limits are {MOST_VECTORS:,} vectors of 1 to {MOST_VALUES:,} values. "
                "The file may be damaged, or not one of word vectors."
            )


def find_header(source: Source) -> Header | None:
    match = _HEADER.match(source.head)
    return Header(int(match[1]), int(match[2]), match.end()) if match else None
