"""Decides whether a file is a table, and what separates its columns."""

import re

from expframe.data.readers.base import ENOUGH_LINES, InputFile
from expframe.data.readers.tables import headers
from expframe.data.readers.tables.dialects import ONE_COLUMN, SEPARATORS, Dialect
from expframe.files.locations import display_name


def detect_dialect(file: InputFile) -> Dialect | None:
    """A header with the wanted names decides. Without one, the separator that gives the most regular rows does."""
    # fastText's lines may have a tab before the text, and are still not one cell of labels.
    has_marks = all(text.lstrip().startswith("__label__") for text in file.sample_texts)
    if has_marks and file.format == "auto" and any(field.is_label_set for field in file.declared.values()):
        return None
    separators = ["\t"] if file.format == "tsv" else SEPARATORS
    dialects = [Dialect.of(file.sample, mark, quoted=mark in ",;" or file.format == "csv") for mark in separators]
    rows = {dialect: list(dialect.rows(file.sample)) for dialect in dialects}
    named = {dialect: found[0] for dialect in dialects if (found := headers.with_wanted_names(rows[dialect], file))}
    regularity = {
        dialect: sum(len(row.cells) == dialect.width for row in its_rows) / len(its_rows)
        for dialect, its_rows in rows.items()
    }
    tables = [dialect for dialect in dialects if dialect.width > 1 and regularity[dialect] >= 0.5]
    first, *others = file.wanted.values()
    trained_on_one_file = "path" in file.data.train
    for dialect, header in named.items():
        # A single name can turn up in prose, so then the rest must look like a table too.
        if len(header.cells) > 1 and (len(file.fields) > 1 or dialect in tables):
            return dialect
    if named and others:
        return next(iter(named))
    if trained_on_one_file and any(header is rows[dialect][0] for dialect, header in named.items()):
        file.warn(f"{file.location}: the first line is taken as the name of the column.")
        return ONE_COLUMN
    if file.format != "auto":
        return max(tables, key=regularity.__getitem__, default=dialects[0])
    if not others and first.holds_many_numbers and not _has_table_extension(file):
        return None
    if others or trained_on_one_file or first.config.column:
        tables = [dialect for dialect in tables if _separates_columns(dialect, regularity[dialect], file)]
        if best := max(tables, key=lambda dialect: (dialect.separator == "\t", regularity[dialect]), default=None):
            if not others and best.separator != "\t":
                file.warn(f"{file.location} is read as columns that are separated by {SEPARATORS[best.separator]}.")
            return best
    return ONE_COLUMN if len(file.fields) == 1 and _is_one_column(file) else None


def _separates_columns(dialect: Dialect, regularity: float, file: InputFile) -> bool:
    """Whether a mark separates columns, or is just punctuation in lines of bare or labelled text."""
    mark, texts = dialect.separator, file.sample_texts
    if mark == "\t" or _has_table_extension(file) or not (len(file.wanted) == 1 or file.label_and_text):
        return True
    if not file.precedent.literal:
        # Prose has no quotes that keep every further mark from separating.
        if dialect.quoted and regularity == 1 and any(text.count(mark) >= dialect.width for text in texts):
            return True
        texts = texts[1:] if len(texts) >= ENOUGH_LINES else texts  # A header may be typed with spaces.
    # In prose a space follows the mark.
    without_space = re.compile(rf"{re.escape(mark)}\S")
    if regularity < 0.9 or not all(without_space.search(text) for text in texts if mark in text):
        return False
    return not file.predicting or len(file.sample) >= ENOUGH_LINES or file.data.format == "csv"


def _is_one_column(file: InputFile) -> bool:
    """Whether lines without a separator are a table all the same, which may have a header and quotes."""
    if file.precedent.literal or any("\t" in text for text in file.sample_texts):
        return False
    with_commas = [text for text in file.sample_texts if "," in text]
    is_quoted = bool(with_commas) and all(text[0] == text[-1] == '"' for text in with_commas)
    return _has_table_extension(file) or (is_quoted and headers.is_usual_name(file.sample_texts[0]))


def _has_table_extension(file: InputFile) -> bool:
    return bool(re.search(r"\.[ct]sv(\.\w+)?\Z", display_name(file.location), re.IGNORECASE))
