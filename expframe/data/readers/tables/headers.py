"""Finds the row of a table that names its columns, and tells it from an example where the names are not the fields'."""

import re
from collections.abc import Sequence

from expframe.core import UserError, listing
from expframe.data.readers.base import InputFile
from expframe.data.readers.profiles import Profile, is_number, normalise_name
from expframe.data.readers.tables.dialects import Row

ADVICE = "Set data.header=true or data.header=false."

_MOST_TITLE_ROWS = 20
_ONE_WORD = re.compile(r"([^\W\d][\w-]{0,29})?")
_SENTENCE_OR_NUMBER = re.compile(r"[.!?,\u3002\uff01\uff1f]\Z|\A[-+.\d]+\Z")
_USUAL_NAME = re.compile(
    r"\b(text|sentence|review|tweet|comment|message|content|body|title|headline|question|answer|query|document|"
    r"description|utterance|phrase|source|target|src|tgt|trg|input|output|translation|summary|label|class|category|"
    r"sentiment|polarity|rating|score|topic|intent|tag|column|col|field|unnamed|"
    r"english|german|french|spanish|chinese)s?\d*\b|^(en|de|fr|es|zh|ru|ja|pt|eng|deu|fra|spa)$"
)


def with_wanted_names(rows: Sequence[Row], file: InputFile) -> tuple[Row, dict[str, str | int]] | None:
    """The row that holds the name of every column that is not chosen by number, and the fields' columns in it.

    The names are those that the config gives, or else those that the training file had.
    """
    if file.data.header is False:
        return None
    as_trained = {field: file.trained_name(field) or column for field, column in file.columns.items()}
    by_number = not any(isinstance(column, str) for column in file.columns.values())
    for columns in (as_trained, file.columns) if by_number else (file.columns, as_trained):
        wanted = set(map(normalise_name, [column for column in columns.values() if isinstance(column, str)] or columns))
        for row in rows[:_MOST_TITLE_ROWS]:
            if wanted <= set(map(normalise_name, row.cells)):
                return row, columns
    return None


def is_header(first: Row, columns: Sequence[Profile], chosen: Sequence[int], file: InputFile) -> bool | None:
    """Whether the first full row is column names. None if it may be, and nothing in the file shows it.

    `columns` holds the rows below it, and `chosen` has the index of each wanted field.
    """
    if isinstance(file.data.header, bool):
        return file.data.header
    where, cells = file.where(first.line), first.cells
    fields = zip(file.fields.values(), chosen, strict=True)
    if any(field.is_label_set and columns[index].has_labels_of(cells[index]) for field, index in fields) and not (
        _are_column_numbers(cells, columns) or _is_repeated_header(cells, columns, chosen)
    ):
        return False
    if not any(map(is_number, cells)) and any(columns[index].is_numeric for index in chosen):
        file.warn(f"{where} is taken as column names, since numbers follow it. {ADVICE}")
        return True
    labels = [
        index for field, index in zip(file.fields.values(), chosen, strict=True) if field.is_label or field.is_label_set
    ]
    labels += [index for index, column in enumerate(columns) if column.share(file.is_class) > 0.5]
    has_a_class = any(cells[index] in columns[index].values or file.is_class(cells[index]) for index in labels)
    # pandas numbers the columns of a frame that has no names, and 0 or 1 may be a class too.
    if has_a_class and not _are_column_numbers(cells, columns) and not _is_repeated_header(cells, columns, chosen):
        return False
    if _shows_names(cells, columns, chosen, labels):
        advice = "If it is an example, set data.header=false."
        return file.correct(f"{where} is taken as column names: {listing(cells)}. {advice}")
    _point_out_possible_names(first, columns, chosen, labels, file)
    is_sentence = any(cell.rstrip().endswith((".", "!")) for cell in cells)
    return False if is_sentence else None


def _point_out_possible_names(
    first: Row, columns: Sequence[Profile], chosen: Sequence[int], labels: list[int], file: InputFile
) -> None:
    """Refuses or warns of a first row that is about to be taken as an example, as far as it looks like names."""
    where, cells = file.where(first.line), first.cells
    question = f"{where} may be column names or an example: {listing(cells)}. {ADVICE}"
    are_words, are_names = all(_ONE_WORD.fullmatch(cell.strip()) for cell in cells), all(map(is_name, cells))
    other_labels_recur = any(columns[index].distinct < len(columns[index].filled) for index in labels)
    if are_words and other_labels_recur and not file.precedent.classes:
        raise UserError(question)
    below = {index: set(map(shape, columns[index].filled)) for index in chosen}
    stands_out = any(shapes and shape(cells[index]) not in shapes for index, shapes in below.items())
    trained_without_header = file.precedent.layout is not None and not file.precedent.layout.names
    is_only_name = any(columns[index].filled and not columns[index].share(is_name) for index in chosen)
    if file.predicting and are_names and (labels or stands_out or is_only_name) and not trained_without_header:
        file.doubt(question)  # One answer too many would shift all the others.
    elif are_words or (are_names and stands_out and not labels):
        file.warn(f"{where} is taken as an example, but may be column names: {listing(cells)}. {ADVICE}")


def is_name(cell: str) -> bool:
    """Whether a cell is short and bare enough to name a column."""
    return len(cell) <= 40 and len(cell.split()) <= 4 and not _SENTENCE_OR_NUMBER.search(cell.strip())


def is_usual_name(cell: str) -> bool:
    """Whether it is what people call a column, such as "Review Text", and not a phrase such as "a bad review"."""
    words = normalise_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell))
    is_phrase = len(cell.split()) > 1 and cell.split()[-1].islower() and len(_USUAL_NAME.findall(words)) < 2
    return is_name(cell) and bool(_USUAL_NAME.search(words)) and not is_phrase


def shape(cell: str) -> tuple[bool, bool, bool]:
    """What names tend to differ in from the values below them: being one word, having capitals, and being ASCII."""
    words = cell.split()
    return len(words) > 1, bool(words) and words[-1][0].isupper(), cell.isascii()


def _shows_names(cells: list[str], columns: Sequence[Profile], chosen: Sequence[int], labels: list[int]) -> bool:
    if _are_column_numbers(cells, columns):
        return True
    if any(map(is_number, cells)) or len(set(cells)) < len(cells):
        return False
    # pandas leaves its column of row numbers without a name.
    headed = [column for cell, column in zip(cells, columns, strict=False) if cell.strip() or column.is_id]
    if all(map(is_name, cells)) and any(column.is_numeric and len(column.filled) > 1 for column in headed):
        return True
    # Classes such as LABEL_0 and topic_1 are usual names too, so a name counts only above values that are none.
    named = {
        index
        for index in (*labels, *chosen)
        if is_usual_name(cells[index]) and columns[index].share(is_usual_name) <= 0.5
    }
    return bool(named.intersection(labels)) or named.issuperset(chosen)


def _is_repeated_header(cells: list[str], columns: Sequence[Profile], chosen: Sequence[int]) -> bool:
    """Whether they are usual names that recur only all together, as in files that were joined."""
    counts = {columns[index].values.count(cells[index]) for index in chosen}
    return len(chosen) > 1 and len(counts) == 1 and all(is_usual_name(cells[index]) for index in chosen)


def _are_column_numbers(cells: list[str], columns: Sequence[Profile]) -> bool:
    numbers = cells[1:] if cells[0] == "" else cells
    counts_up = len(numbers) > 1 and numbers == [str(number) for number in range(len(numbers))]
    return counts_up and any(column.filled and not column.share(is_number) for column in columns)
