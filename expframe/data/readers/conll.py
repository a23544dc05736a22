"""Reads files with a token on each line and a blank line after each sentence: CoNLL's columns, and CoNLL-U."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import ClassVar, cast

from expframe.core import UserError, listing, suggest
from expframe.data.readers.base import FormatReader, InputFile, Record, index_of
from expframe.data.readers.profiles import normalise_name
from expframe.files.locations import display_name

UNIVERSAL_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

_DOCUMENT_START = "-DOCSTART-"
_SPAN_TAG = re.compile(r"O|[BIESLU]-\S+")
_METADATA = re.compile(r"# *[\w.\[\]-]+( id)? = |# id \S{8}")
_USUAL_NAME = re.compile(r"(word|token|form|text|tag|label|ner|pos|chunk)s?( tags?)?")
_ID = re.compile(r"\d+([-.]\d+)?")
_ROWS_BEYOND_CHANCE = 20
_COLUMN_NAMES = "# global.columns ="
_NEEDS_TAGS = (
    "with a token on each line, so it needs a text and a field of kind tags. To train a tagger on it, use "
    "+experiment=tag_w2v or +experiment=tag_hf."
)


class Sentence(Record):
    """An example that remembers its lines, and those above it that hold no token, so that they can be written back."""

    __slots__ = ("lines", "reader", "rows")
    reader: "ConllReader"
    lines: list[str]
    rows: dict[int, list[str]]
    """The cells of each token, by its index in `lines`."""

    def with_tags(self, tags: Sequence[object]) -> list[str]:
        """Its lines with a predicted tag for each token, and the blank line that ends it."""
        if len(tags) != len(self.rows):
            where = self.where(next(iter(self)), 0)
            raise UserError(
                f"{where}: the sentence has {len(self.rows):,} tokens, and the model gave {len(tags):,} tags."
            )
        by_line = dict(zip(self.rows, map(str, tags), strict=True))
        return [*(self.reader.tagged(line, by_line.get(index)) for index, line in enumerate(self.lines)), ""]


class ConllReader(FormatReader):
    """Columns between tabs or spaces. Unless `column` says otherwise, the first has the words and the last the tags."""

    description = "CoNLL columns"
    formats: ClassVar[tuple[str, ...]] = ("conll",)
    _defaults: tuple[str | int, str | int] = (1, -1)
    """The columns of the words and of the tags."""
    _names: Sequence[str] = ()
    _header: str | None = None
    _has_tabs = False
    _is_numbered = False
    """Whether the first column counts the tokens."""
    _width = 0

    def recognise(self, file: InputFile) -> bool:
        texts = [text for text in file.sample_texts if not _METADATA.match(text) and not _starts_document(text)]
        self._has_tabs = 2 * sum("\t" in text.strip() for text in texts) > len(texts)
        rows = list(map(self._split, texts))
        self._width = max(widths := Counter(map(len, rows)), key=widths.__getitem__, default=0)
        rows = [row for row in rows if len(row) == self._width]
        if rows and self._is_header(rows[0], file):
            self._header, self._names, rows = texts[0], rows[0], rows[1:]
        self._tags = {row[-1] for row in rows}
        self._is_numbered = len(rows) > 1 and all(_ID.fullmatch(row[0]) for row in rows)
        texts = [text for text in texts if not self._is_remark(self._split(text))]
        if file.format in self.formats:
            return True
        is_regular = bool(rows) and 10 * (len(rows) + 2) > 9 * len(texts) and 2 * len(rows) > len(texts)
        return is_regular and self._has_tokens(rows, file) and _suits_fields(file, self.description)

    def records(self, file: InputFile) -> Iterator[Sentence]:
        indices = self._choose_columns(file)
        lines: list[str] = []
        rows: dict[int, list[str]] = {}
        start, has_spaces = 0, False
        for number, text in chain(file.lines(), [(0, "")]):
            ends_sentence = not text.strip() or _starts_document(text)
            if ends_sentence and rows:
                columns = ([_as_one_word(row[index]) for row in rows.values()] for index in indices)
                sentence = Sentence(zip(file.fields, columns, strict=True), file.locations, start)
                sentence.reader, sentence.lines, sentence.rows = self, lines, rows
                yield sentence
                lines, rows = [], {}
                if not text.strip():
                    continue
            if not ends_sentence and (cells := self._token(number, text, bool(rows), file)):
                if not has_spaces and (word := next((cells[at] for at in indices if _has_space(cells[at])), None)):
                    has_spaces = True
                    file.warn(f"{file.location}, line {number:,}: in tokens such as {word!r:.40}, spaces become _.")
                start = start if rows else number
                rows[len(lines)] = cells
            lines.append(text)

    def tagged(self, line: str, tag: str | None) -> str:
        """A line with one more column, as conlleval takes it. `tag` is None for a line that holds no token."""
        tag = tag or ("O" if _starts_document(line) else "prediction" if line == self._header else None)
        separator = "\t" if self._has_tabs or self._width == 1 else " "
        return line if tag is None else line.rstrip(" \t") + separator + tag

    def _split(self, text: str) -> list[str]:
        """Only these two marks separate, since a no-break space can be a token."""
        if self._has_tabs and "\t" in (text := text.rstrip(" \t")):
            return [cell.strip(" ") for cell in re.split("\t+", text)]
        return [cell for cell in text.replace("\t", " ").split(" ") if cell]

    def _token(self, number: int, text: str, is_inside: bool, file: InputFile) -> list[str] | None:
        """The cells of a line, or None if it is a comment or the header. Those stand only above a sentence."""
        cells = self._split(text)
        if not is_inside and (self._is_remark(cells) or _METADATA.match(text) or text == self._header):
            return None
        self._check_width(number, cells, file)
        return cells

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a line is a comment in free words, and not the token # with or without all its columns."""
        return f"{cells[0]} ".startswith("# ") and len(cells) != self._width and cells[-1] not in self._tags

    def _check_width(self, number: int, cells: list[str], file: InputFile) -> None:
        if (count := sum(map(bool, cells))) != self._width or count != len(cells):
            raise file.error(
                number,
                f"{count} column{'' if count == 1 else 's'} where the file has {self._width}: {' '.join(cells)!r:.60}. "
                "Each token needs all of them, and a blank line ends a sentence.",
            )

    def _is_header(self, cells: list[str], file: InputFile) -> bool:
        if isinstance(file.data.header, bool):
            return file.data.header
        wanted = {normalise_name(str(column)) for column in file.columns.values()}
        names = [name for name in map(normalise_name, cells) if name in wanted or _USUAL_NAME.fullmatch(name)]
        return len(set(names)) > 1

    def _has_tokens(self, rows: list[list[str]], file: InputFile) -> bool:
        """Whether rows of equal width are tokens, and not examples."""
        lines = [text.strip() for _, text in file.sample]
        breaks = sum(bool(line) and not after for line, after in pairwise(lines))
        has_sentences, trained = 0 < 2 * breaks <= len(rows), file.precedent.layout
        was_trained_so = file.data.format in ("conll", "conllu") or bool(trained and trained.form.startswith("CoNLL"))
        if self._width == 1:
            return file.predicting and (file.data.format == "conll" or (was_trained_so and has_sentences))
        if any(" " in tag for tag in self._tags) or 2 * sum(" " in row[0] for row in rows) > len(rows):
            return False
        has_span_tags = all(map(_SPAN_TAG.fullmatch, self._tags))
        if any(map(_starts_document, lines)) or (has_sentences and has_span_tags):
            return True
        if not _has_tags_field(file):
            return False
        if re.search(r"\.conll\b", display_name(file.location), re.IGNORECASE):
            return True
        if self._has_tabs or not file.predicting:
            return was_trained_so or has_sentences or any(tag.startswith("I-") for tag in self._tags)
        # A few sentences to be tagged can have the same number of words by chance, and end in a word such as IBM.
        looks_tagged = len(rows) >= _ROWS_BEYOND_CHANCE or all(tag == tag.upper() for tag in self._tags)
        return was_trained_so and ((has_span_tags and self._tags != {"O"}) or (has_sentences and looks_tagged))

    def _choose_columns(self, file: InputFile) -> list[int]:
        """The index of each wanted field's cell."""
        if not all(field.is_text or field.is_tags for field in file.fields.values()):
            raise UserError(f"{file.location} is read as {self.description}, {_NEEDS_TAGS}")
        if not self._width:
            return []
        if self._width == 1 and len(file.fields) > 1:
            raise UserError(f"{file.location} has one column, which is too few for the fields {listing(file.fields)}.")
        indices = [self._index(name, file) if self._width > 1 else 0 for name in file.fields]
        for name, index in zip(file.fields, indices, strict=True):
            if indices.count(index) > 1 and file.fields[name].config.column is None:
                raise UserError(
                    f"{file.location}: field {name} and another would both be column {index + 1}. "
                    f"Choose its own in data.fields.{name}.column."
                )
            if index == 0 and self._is_numbered and self._width > 2 and file.fields[name].config.column is None:
                advice = f"If the words are in the second, add data.fields.{name}.column=2"
                file.doubt(f"{file.location}: field {name} would be the first column, which holds numbers. {advice}")
        names = [self._names[index] for index in indices] if self._names else []
        file.describe(self.description, [index + 1 for index in indices], names)
        return indices

    def _index(self, name: str, file: InputFile) -> int:
        field = (file.declared | file.fields)[name]
        column = cast(str | int | None, field.config.column)
        if column is None:
            is_named = file.find_column(name, self._names) is not None
            column = name if is_named else self._defaults[field.is_tags]
        if isinstance(column, int):
            if (index := index_of(column, self._width)) is None:
                raise UserError(
                    f"{file.location}: {field.key}.column is {column}, and the columns end at {self._width}."
                )
        elif (index := file.find_column(column, self._names)) is None:
            advice = f"Its columns have no names, so set {field.key}.column to a number from 1 to {self._width}."
            if self._names:
                advice = f"{suggest(column.upper(), self._names)} Name the right one in {field.key}.column."
            raise UserError(f"{file.location} has no column {column}. {advice}")
        return index


class ConlluReader(ConllReader):
    """The format of Universal Dependencies. Only words are read, and not the ranges and empty nodes among them."""

    description = "CoNLL-U"
    formats = ("conllu",)
    _defaults = ("FORM", "UPOS")
    _has_tabs = True

    def recognise(self, file: InputFile) -> bool:
        # CoNLL-U Plus lists its columns in the first line.
        listed = next((text for text in file.sample_texts[:1] if text.startswith(_COLUMN_NAMES)), "")
        self._names = listed.removeprefix(_COLUMN_NAMES).split() or UNIVERSAL_COLUMNS
        self._width = len(self._names)
        if file.format in self.formats:
            return True
        rows = [self._split(text) for text in file.sample_texts if not text.startswith("#")]
        words = [row for row in rows if len(row) == self._width and _ID.fullmatch(row[0])]
        # A table of ten columns may number its rows too, but has no _ for what is unspecified.
        is_regular = 2 * len(words) > len(rows) and rows[0][0] in ("1", "1-2", "1-3", "0.1")
        has_gaps = 2 * sum("_" in row for row in words) > len(words)
        has_words = is_regular and (has_gaps or any(map(_METADATA.match, file.sample_texts)))
        return bool(listed or has_words) and _suits_fields(file, self.description)

    def records(self, file: InputFile) -> Iterator[Sentence]:
        answers = [name for name, field in file.declared.items() if field.is_tags and field.config.answer]
        self._answer = self._index(answers[0], file) if answers else self._width - 1
        for name, field in file.fields.items():
            if field.is_tags and field.config.column is None and file.request.split == "train":
                chosen = self._names[self._index(name, file)]
                file.warn(f"{file.location}: field {name} is {chosen}. For another column, set {field.key}.column.")
        return super().records(file)

    def tagged(self, line: str, tag: str | None) -> str:
        """A line with the tag in the column that the tags were trained from, so that it is still CoNLL-U."""
        if tag is None:
            return line
        cells = self._split(line)
        cells[self._answer] = tag
        return "\t".join(cells)

    def _token(self, number: int, text: str, is_inside: bool, file: InputFile) -> list[str] | None:
        if text.startswith("#") and (self._names[0] == "ID" or "\t" not in text):
            return None
        self._check_width(number, cells := self._split(text), file)
        if self._names[0] != "ID":
            return cells
        if not _ID.fullmatch(cells[0]):
            raise file.error(number, f"the ID is {cells[0]!r:.40}, where CoNLL-U has a number such as 3, 3-4 or 3.1.")
        if is_inside and cells[0] == "1":
            raise file.error(number, "a new sentence begins here. Put a blank line above it.")
        return cells if cells[0].isdecimal() else None


def _suits_fields(file: InputFile, form: str) -> bool:
    """Whether a file that looks like CoNLL is to be read as such. If its fields cannot be, that is pointed out."""
    if _has_tags_field(file):
        return not file.precedent.literal or file.predicting
    # A line of CoNLL is a fine value for a single field.
    if len(file.wanted) > 1:
        file.doubt(f"{file.location} is in the form of {form}, {_NEEDS_TAGS}")
    return False


def _has_tags_field(file: InputFile) -> bool:
    return any(field.is_tags for field in file.declared.values())


def _starts_document(text: str) -> bool:
    return text.startswith(_DOCUMENT_START)


def _has_space(cell: str) -> bool:
    return cell.split() != [cell]


def _as_one_word(cell: str) -> str:
    """A token such as `10 000` has one tag, so no tokenizer may split it."""
    return re.sub(r"\s", "_", cell) if _has_space(cell) else cell
