"""The formats of vector files, told apart by their content.

A new streamed format is a module with a `RecordReader` and a `recognise` function, and an entry in `_FORMATS`.
Selecting and decoding words, dropping repeats, progress and the cache are done for it. `fasttext` and `huggingface`
keep their words apart from their matrix, and so are read by random access instead.
"""

from expframe.vectors.formats import binary, text, wrong_formats
from expframe.vectors.formats.base import RecordReader, VectorFile

# The most reliable test comes first.
_FORMATS = (binary.recognise, text.recognise)


def reader_for(file: VectorFile) -> RecordReader:
    # These come before text, since an archive of text files is mostly text.
    wrong_formats.reject_known(file)
    for recognise in _FORMATS:
        if reader := recognise(file):
            return reader
    return wrong_formats.reject_unknown(file)
