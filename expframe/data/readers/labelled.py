"""Reads lines of a label, white space, and then a text."""

from collections.abc import Iterable, Iterator, Sequence

from expframe.config.data import DataConfig
from expframe.core.errors import UserError
from expframe.data.readers.base import Line, Record, Request, plain
from expframe.data.tokenizers import tokenizer_for

_FASTTEXT = "__label__"
_ENOUGH_TO_JUDGE = 20


def label_and_text(data: DataConfig) -> tuple[str, str] | None:
    """The two fields, if there are just a label or a number, and a text."""
    texts = [name for name, field in data.fields.items() if field.kind == "text"]
    labels = [name for name, field in data.fields.items() if field.kind in ("label", "number")]
    return (labels[0], texts[0]) if len(texts) == len(labels) == 1 and len(data.fields) == 2 else None


def has_labels(texts: Sequence[str], request: Request) -> bool:
    """Whether the first words of these lines are labels: the model's own, or else ones that recur."""
    if (fields := label_and_text(request.data)) is None:
        return False
    label = request.data.fields[fields[0]]
    words = [text.split()[0] for text in texts]
    if label.kind == "number":
        return all(map(is_number, words))
    if not request.predicting:
        if all(word.endswith((",", ";")) for word in words):  # A table, with spaces after its separators.
            return False
        return len(words) < _ENOUGH_TO_JUDGE or len(set(words)) <= len(words) / 2
    # A test set may have a class that training lacked.
    known = sum(token in request.classes for word in words for token in tokenizer_for(label).split(word))
    return known >= 0.9 * len(words) and any(len(text.split()) > 1 for text in texts)


def labelled(lines: Iterable[Line], request: Request) -> Iterator[Record]:
    if (fields := label_and_text(request.data)) is None:
        raise UserError("data.format=labelled needs just two fields: one of kind label or number, and one of text.")
    for number, line in lines:
        if not (parts := line.split(maxsplit=1)):
            continue
        values = dict(zip(fields, [*parts, ""], strict=False))
        if number == 1 and request.data.header is not False and tuple(map(plain, parts)) == tuple(map(plain, fields)):
            continue
        if parts[0].startswith(_FASTTEXT) and parts[1:] and parts[1].startswith(_FASTTEXT):
            raise request.error(number, "there are several labels, and an example can have only one.")
        yield request.record([values[name] for name in request.fields], number)


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
