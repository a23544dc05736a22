"""Reads lines that hold a text and its label, and have no columns: `pos a fine film`, or `a fine film, pos`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from expframe.core import UserError, listing
from expframe.data.readers.base import ENOUGH_LINES, FormatReader, InputFile, Record
from expframe.data.readers.profiles import Profile, is_number, normalise_name
from expframe.data.readers.tables.headers import is_name

# In fewer lines than this, real labels need not recur.
_LINES_FOR_RECURRENCE = 20
_MARKED = re.compile(r"(?<!\S)__label__\S+")
_WORD_CHARACTER = re.compile(r"\w")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_SENTENCE_OPENER = re.compile(
    "the|a|an|i|it|this|that|these|there|we|you|he|she|they|my|our|in|on|if|but|and|what|how|who|where|when|why|which|"
    "is|are|do|does|did|can|der|die|das|ein|eine|ich|wir|le|la|les|un|une|je|il|el|los"
)


@dataclass(frozen=True)
class _Place:
    """Where on its line a label stands."""

    description: str
    separator: str | None = None
    """None is any white space."""
    is_last: bool = False

    def split(self, line: str) -> tuple[str, str]:
        """The label and the text. A line that has only one part is a label."""
        parts = line.rsplit(self.separator, 1)[::-1] if self.is_last else line.split(self.separator, 1)
        return parts[0].strip(), parts[1].strip() if parts[1:] else ""


class _FastText(_Place):
    """A word that begins with `__label__` is the label, wherever it stands."""

    def split(self, line: str) -> tuple[str, str]:
        if not (labels := _MARKED.findall(line)):
            raise ValueError("it has no __label__, which the lines before it have.")
        return labels[0], _MARKED.sub("", line).strip()


_FIRST = _Place("lines of a label and a text")
_LAST = _Place("lines of a text and a label", is_last=True)
_ANYWHERE = _FastText("lines of a text with a __label__")
_BEFORE_MARK = [_Place(f'lines of a label, "{mark}" and a text', mark) for mark in ",;|"]
_AFTER_MARK = [_Place(f'lines of a text, "{mark}" and a label', mark, is_last=True) for mark in ",;|"]


class _Reading:
    """The sample of a file, as it would be read with the label in one place."""

    def __init__(self, place: _Place, file: InputFile) -> None:
        self.place, self._file = place, file
        labels, self.texts = zip(*map(place.split, file.sample_texts), strict=True)
        self.labels = Profile("", labels)

    @cached_property
    def fits(self) -> bool:
        """Whether its labels are numbers where those are wanted, or else the known classes, or else ones that recur."""
        file, labels = self._file, self.labels
        assert file.label_and_text is not None
        if self.place != _FIRST and not (all(self.texts) and all(labels.values)):
            return False
        if not file.declared[file.label_and_text[0]].holds_classes:
            return all(is_number(label) or _DECIMAL_COMMA.fullmatch(label) for label in labels.values)
        if file.predicting or (self.has_known_classes and not file.precedent.literal):
            return self.has_known_classes
        if self.place == _FIRST:
            if file.declared[file.label_and_text[0]].is_label_set and labels.holds_label_sets:
                return True
            # Marks after all of them are those of a table, with spaces after its separators.
            is_table = all(label.endswith((",", ";")) for label in labels.values)
            return not is_table and (len(labels.values) < _LINES_FOR_RECURRENCE or labels.recurs)
        ends_sentences = any(label.endswith((".", "!", "?")) for label in labels.values)
        are_names = not ends_sentences and labels.words <= 3 and labels.share(_WORD_CHARACTER.search) > 0.9
        is_closed_set = labels.distinct > 1 and labels.recurs and not self.has_long_tail
        return are_names and is_closed_set and not self.are_ordinary_words

    def is_likelier_than(self, first: "_Reading") -> bool:
        """Whether a reading that fits is to be preferred to the usual one, in which the first word is the label."""
        mark, is_long = f"{self.place.separator}", len(self.texts) >= _LINES_FOR_RECURRENCE
        # If the same few phrases stand before a mark on every line, the first word is only a part of the label.
        ends_at_mark = self.place in _BEFORE_MARK and (is_long or first.labels.share(lambda word: mark in word) > 0.5)
        if self.has_known_classes or not first.fits or ends_at_mark:
            return True
        first_words_are_text = first.is_prose or first.open_sentences or (first.are_ordinary_words and is_long)
        # Texts hardly ever all end in a mark and one of a few words, so less doubt of the first words is enough.
        are_doubtful = first.has_long_tail or not first.labels.recurs or first.labels.share(lambda word: mark in word)
        prefers_end = first_words_are_text or (self.place in _AFTER_MARK and bool(are_doubtful))
        return prefers_end and self.labels.distinct < first.labels.distinct

    @cached_property
    def has_known_classes(self) -> bool:
        # Not all need be known: a test set may have a class that training lacked.
        return self.labels.share(self._file.is_class) >= 0.9 and any(self.texts)

    @cached_property
    def has_long_tail(self) -> bool:
        """Whether many of its labels occur once, as words do, and the classes of a closed set do not."""
        once = sum(count == 1 for count in Counter(self.labels.values).values())
        return once > 1 and 4 * once >= self.labels.distinct

    @cached_property
    def are_ordinary_words(self) -> bool:
        """Whether most of its labels are words that the texts use too."""
        words = {word for text in self.texts for word in re.findall(r"[^\W\d]+", text.casefold())}
        classes = set(map(str.casefold, self.labels.values))
        return 2 * len(classes & words) > len(classes)

    @cached_property
    def open_sentences(self) -> bool:
        """Whether many of its labels are words that sentences begin with, and they are not languages' codes."""
        if all(len(label) == 2 for label in self.labels.values):
            return False
        openers = [label for label in map(str.casefold, self.labels.values) if _SENTENCE_OPENER.fullmatch(label)]
        return len(set(openers) - {"a", "i"}) > 1 and 3 * len(openers) > len(self.labels.values)

    @cached_property
    def is_prose(self) -> bool:
        """Whether its labels are the first words of sentences, which the texts go on with."""
        labels, next_words = self.labels, Profile("", [text.partition(" ")[0] for text in self.texts])
        repeats = sum(
            label.casefold() == word.casefold() for label, word in zip(labels.values, next_words.values, strict=True)
        )
        if self.has_known_classes or next_words.share(str.istitle) > 0.5 or 2 * repeats > len(self.texts):
            return False
        if len(labels.values) < _LINES_FOR_RECURRENCE:
            return self.open_sentences and self.has_long_tail
        # Headings and lists begin with marks or numbers, which have no case.
        words = Profile("", [label for label in labels.values if label.isalpha() or label.istitle()])
        is_capitalised = words.share(str.istitle) > 0.8 and self.are_ordinary_words
        return self.open_sentences or (self.has_long_tail and is_capitalised)


class LabelledReader(FormatReader):
    """Each line is a text, with a label or a number before or after it, as in TREC and fastText's files."""

    description = "lines of a label and a text"
    formats = ("labelled", "label_last")
    _place = _FIRST

    def recognise(self, file: InputFile) -> bool:
        if file.label_and_text is None or not file.sample_texts:
            return file.format in self.formats
        trained_on_such_lines = "path" in file.data.train and file.data.format in ("auto", *self.formats)
        if (file.predicting and not trained_on_such_lines) or (place := _find_labels(file)) is None:
            return False
        # If the first sentence of a slow pipe began with a class by chance, every later one would lose its first word.
        if file.is_slow and len(file.sample_texts) < ENOUGH_LINES and place != _ANYWHERE:
            file.warn(f"{file.location} may begin with labels, but comes too slowly to tell. It is read as bare text.")
            return False
        if file.predicting:
            verb = "begin with" if place == _FIRST else "hold"
            file.warn(f"{file.location}: the lines {verb} labels, which are left out of the input.")
        self._place = place
        return True

    def labels(self, file: InputFile) -> Profile:
        """Those in the sample of a file that it has recognised."""
        return _Reading(self._place, file).labels

    def records(self, file: InputFile) -> Iterator[Record]:
        if (names := file.label_and_text) is None:
            wanted = "one of kind label, labels or number, and one of text"
            raise UserError(f"data.format={file.format} needs just two fields: {wanted}.")
        may_have_header = _may_have_header(self._place, file)
        file.describe(self._place.description, may_have_header=may_have_header and file.data.header == "auto")
        lines = (line for line in file.lines() if line[1].strip())
        if may_have_header and file.data.header is True:
            next(lines)
        header = None if file.data.header is False else tuple(map(normalise_name, names))
        for number, line in lines:
            marked = _MARKED.findall(line) if line.count("__label__") > 1 else []
            if len(marked) > 1 and not file.declared[names[0]].is_label_set and names[0] in file.wanted:
                raise file.error(
                    number,
                    "there are several labels, so this is a multi-label corpus. Add "
                    f"data.fields.{names[0]}.kind=labels, or use +experiment=multilabel_w2v or multilabel_hf.",
                )
            try:
                parts = self._place.split(line)
            except ValueError as error:
                raise file.error(number, str(error)) from error
            is_header = header and parts[0].casefold() == header[0] and normalise_name(parts[1]) == header[1]
            if is_header and (
                number == 1 or file.correct(f"{file.location}, line {number:,} is a header, and is skipped.")
            ):
                continue
            values = dict(
                zip(names, (marked, _MARKED.sub("", line).strip()) if len(marked) > 1 else parts, strict=True)
            )
            yield file.record([values[name] for name in file.fields], number)


def _may_have_header(place: _Place, file: InputFile) -> bool:
    """Whether the first line is a few words, with a label that no other line has."""
    if file.precedent.literal or place == _ANYWHERE or not file.sample_texts:
        return False
    (label, text), *others = map(place.split, file.sample_texts)
    return is_name(text) and is_name(label) and not file.is_class(label) and label not in dict(others)


def _find_labels(file: InputFile) -> _Place | None:
    """The first word is the label, unless the sample shows that it is part of the text."""
    texts, first = file.sample_texts, _Reading(_FIRST, file)
    if file.precedent.literal and file.format != "label_last":
        return _FIRST if file.format == "labelled" or first.fits else None
    wants_label_sets = any(field.is_label_set for field in file.declared.values())
    if all(map(_MARKED.search, texts)) and (
        wants_label_sets or not all(_MARKED.match(text.lstrip()) for text in texts)
    ):
        return _ANYWHERE
    if file.format == "labelled":
        return _FIRST
    if file.format == "label_last":
        ends = [" ".join(text.split()[-2:]) for text in texts]
        return next((place for place in _AFTER_MARK if all(f"{place.separator}" in end for end in ends)), _LAST)
    if first.has_known_classes:
        return _FIRST
    others = [reading for place in (*_BEFORE_MARK, *_AFTER_MARK, _LAST) if (reading := _Reading(place, file)).fits]
    if file.predicting:
        # A bare text may well end in a word that is a class, so it takes the training file's word for it.
        layout = file.precedent.layout
        others = [reading for reading in others if layout and layout.form == reading.place.description]
    if best := next((other for other in others if other.is_likelier_than(first)), None):
        if not file.predicting:
            labels = listing(list(dict.fromkeys(best.labels.values))[:5])
            advice = " If the first words are the labels, add data.format=labelled." if first.fits else ""
            file.warn(f"{file.location} is read as {best.place.description}, with labels such as {labels}.{advice}")
        return best.place
    if first.fits and not file.predicting and first.is_prose:
        commonest = listing(label for label, _ in Counter(first.labels.values).most_common(5))
        file.doubt(
            f"{file.location} seems to have no labels: its lines begin with words such as {commonest}, as sentences "
            "do. If those are the labels, add data.format=labelled. If the last words are, add data.format=label_last."
        )
    return _FIRST if first.fits else None
