"""The formats of vector files, told apart by their content.

A new format is a module with a `Reader` and a `recognise` function, and an entry in `_FORMATS`. Choosing words,
decoding them, repeats, progress and the cache are done for it.
"""

from collections.abc import Callable

from expframe.vectors.formats import binary, impostors, text
from expframe.vectors.formats.reader import Reader
from expframe.vectors.source import Source

# Surest first. Known impostors come before text, since an archive of text files is mostly text.
_FORMATS: tuple[Callable[[Source], Reader | None], ...] = (impostors.refuse_known, binary.recognise, text.recognise)


def reader_for(source: Source) -> Reader:
    for recognise in _FORMATS:
        if reader := recognise(source):
            return reader
    raise impostors.unknown(source)
