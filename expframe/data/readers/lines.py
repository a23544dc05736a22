"""Reads lines that have no columns: bare values, or texts with a label before them."""

from collections.abc import Iterator

from expframe.core import UserError
from expframe.data.fields import TokenField
from expframe.data.readers.base import ENOUGH_LINES, FormatReader, InputFile, Record, normalise_name

_FASTTEXT_PREFIX = "__label__"
# In fewer lines than this, real labels need not recur.
_LINES_FOR_RECURRENCE = 20


class PlainLinesReader(FormatReader):
    """Each line is the value of the one wanted field. Prediction answers blank lines too, to stay aligned."""

    description = "the lines of one field"

    def recognise(self, file: InputFile) -> bool:
        return len(file.fields) == 1

    def records(self, file: InputFile) -> Iterator[Record]:
        return (file.record([text], number) for number, text in file.lines() if file.predicting or text.strip())


class LabelledReader(FormatReader):
    """Each line is a label or a number, white space, and a text, as in TREC and fastText's files."""

    description = "lines of a label and a text"
    formats = ("labelled",)

    def recognise(self, file: InputFile) -> bool:
        if file.format in self.formats:
            return True
        trained_on_such_lines = "path" in file.data.train and file.data.format in ("auto", *self.formats)
        if (file.predicting and not trained_on_such_lines) or not _begins_with_labels(file):
            return False
        # If the first sentence of a slow pipe began with a class by chance, every later one would lose its first word.
        if file.is_slow and len(file.sample_texts) < ENOUGH_LINES:
            file.warn(f"{file.location} may begin with labels, but comes too slowly to tell. It is read as bare text.")
            return False
        if file.predicting:
            file.warn(f"{file.location}: the lines begin with labels, which are left out of the input.")
        return True

    def records(self, file: InputFile) -> Iterator[Record]:
        if (names := label_and_text(file)) is None:
            raise UserError("data.format=labelled needs just two fields: one of kind label or number, and one of text.")
        header = None if file.data.header is False else list(map(normalise_name, names))
        for number, line in file.lines():
            parts = line.split(maxsplit=1)
            if not parts or (number == 1 and list(map(normalise_name, parts)) == header):
                continue
            if parts[0].startswith(_FASTTEXT_PREFIX) and parts[1:] and parts[1].startswith(_FASTTEXT_PREFIX):
                raise file.error(number, "there are several labels, and an example can have only one.")
            values = dict(zip(names, [*parts, ""], strict=False))
            yield file.record([values[name] for name in file.fields], number)


def label_and_text(file: InputFile) -> tuple[str, str] | None:
    """The names of the two fields, if the config has just a label or a number, and a text."""
    texts = [name for name, field in file.declared.items() if field.is_text]
    labels = [name for name, field in file.declared.items() if field.is_scalar]
    return (labels[0], texts[0]) if len(texts) == len(labels) == 1 and len(file.declared) == 2 else None


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _begins_with_labels(file: InputFile) -> bool:
    """Whether the first words of the sample's lines are labels: the model's own, or else ones that recur."""
    if (names := label_and_text(file)) is None or not file.sample_texts:
        return False
    label, words = file.declared[names[0]], [text.split()[0] for text in file.sample_texts]
    if not isinstance(label, TokenField):
        return all(map(is_number, words))
    if not file.predicting:
        if all(word.endswith((",", ";")) for word in words):  # A table, with spaces after its separators.
            return False
        return len(words) < _LINES_FOR_RECURRENCE or len(set(words)) <= len(words) / 2
    # Not all need be known: a test set may have a class that training lacked.
    known = sum(token in file.request.classes for word in words for token in label.tokenizer.split(word))
    return known >= 0.9 * len(words) and any(len(text.split()) > 1 for text in file.sample_texts)
