"""Says what a file is, when it is not the vectors that the user took it for."""

import re
from typing import NoReturn

from expframe.core import UserError
from expframe.vectors.formats.base import VectorFile
from expframe.vectors.formats.text import quote

_PICKLE = (
    "a Python pickle, which is never loaded because loading one can run any code. If you trust it, convert it "
    "yourself; for gensim's files: KeyedVectors.load(PATH).save_word2vec_format('vectors.txt'), or the same on "
    "Word2Vec.load(PATH).wv."
)
_UNPACK = "Unpack it, and name the file of vectors inside."

_SIGNATURES = (
    (rb"\s*\Z", "empty. The download may have failed."),
    (
        rb"version https://git-lfs\.",
        "a Git LFS pointer, not the vectors. Fetch them with `git lfs pull`, or download the file itself.",
    ),
    (rb"\x80[\x02-\x05]|PK\x03\x04.{26,300}?data\.pkl", _PICKLE),
    (rb"\x28\xb5\x2f\xfd", f"compressed with Zstandard. {_UNPACK}"),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", f"a 7z or RAR archive. {_UNPACK}"),
    (rb".{4}\x00{4}\{\"", "a packed safetensors file. Unpack the model with its tokenizer, and name the folder."),
)
# A word could start like these, so they count only once no format has recognised the file.
_WEAK_SIGNATURES = (
    (
        rb"(?i)\s*(<(!doctype|!--|\?xml|html|head|body|meta|script|title|error|h1)|\{\s*\"(error|message|detail))",
        "a web page or a server's error message, not the vectors. The download failed: check the address, and "
        "fetch the file again.",
    ),
    (rb"\(dp\d|\(lp\d|\}q\x00|\]q\x00|c[\w.]+\n\w+\n[pq]", _PICKLE),
    (rb"(\x00[^\x00]){4}|([^\x00]\x00){4}", "probably in UTF-16. Name its encoding: utf-16-le or utf-16-be."),
)


def reject_known(file: VectorFile, signatures: tuple[tuple[bytes, str], ...] = _SIGNATURES) -> None:
    for pattern, description in signatures:
        if re.match(pattern, file.head, re.DOTALL):
            raise UserError(f"{file.location}: the file is {description}")


def reject_unknown(file: VectorFile) -> NoReturn:
    """Refuses a file that no format has recognised."""
    reject_known(file, _WEAK_SIGNATURES)
    line = file.head.lstrip()[:200].splitlines()[0]
    raise UserError(
        f"{file.location} is not a word2vec or GloVe file: it starts with {quote(line)}. Each line should be a "
        "word and then its values, separated by spaces or tabs, unquoted and with decimal points."
    )
