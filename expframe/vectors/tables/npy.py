"""NumPy's .npy: a matrix without words, which a list of their own may supply."""

from typing import BinaryIO

from expframe.core.errors import UserError
from expframe.files.inputs import open_input
from expframe.files.npy import is_npy, read_header
from expframe.vectors.matrix import Layout, Matrix
from expframe.vectors.source import Source
from expframe.vectors.spelling import Decoder
from expframe.vectors.summary import Summary


def recognise(start: bytes) -> bool:
    return is_npy(start)


def open_matrix(location: str, file: BinaryIO) -> Matrix:
    shape, by_columns, dtype, offset = read_header(file, location)
    if dtype.kind != "f" or len(shape) != 2:
        raise UserError(
            f"{location} is an array of {dtype} with shape {list(shape)}. Vectors are a matrix of floats with a row "
            "for each word."
        )
    layout = Layout(shape[0], shape[1], dtype, offset, by_columns)
    layout.check(location, file)
    return Matrix(location, file, layout)


def summarise(matrix: Matrix) -> Summary:
    layout = matrix.layout
    kind = f"NumPy array of {layout.dtype.name}"
    return Summary(kind, layout.width, layout.count, matrix.checksum([]), [], bare=True)


def read_word_list(location: str, encoding: str, count: int) -> tuple[list[str], list[str]]:
    """A word for each line, and the oddities. Blank lines at the end are dropped as far as they exceed `count`."""
    with open_input(location) as stream:
        source = Source(location, stream, encoding)
        lines = b"".join(source.blocks(0)).replace(b"\r\n", b"\n")
    if not lines:
        return [], []
    lines = lines.removesuffix(b"\n")
    decoder = Decoder(source.encoding)
    words = decoder.decode(lines, range(lines.count(b"\n") + 1)).split("\n")
    while len(words) > count and not words[-1].strip():
        words.pop()
    oddities = decoder.oddities()
    if all(" " in word or "\t" in word for word in words) and len(words) > 1:
        oddities.append(f"each line is taken whole as a word, as in {words[0][:60]!r}. Remove any other columns.")
    return words, [f"in {location}, {oddity}" for oddity in oddities]


def needless_word_list(location: str) -> UserError:
    return UserError(f"{location} is not an .npy array, and only those take a word list. Leave the word list out.")
