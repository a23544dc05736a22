"""Tells from its first lines what form a text file has."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from expframe.core.errors import UserError, listing
from expframe.data.readers.base import Line, Record, Request
from expframe.data.readers.delimited import SEPARATORS, Dialect
from expframe.data.readers.json_lines import is_json, json_lines
from expframe.data.readers.labelled import has_labels, label_and_text, labelled
from expframe.data.readers.tables import named_header, table
from expframe.files.inputs import display_name

SAMPLE = 200
# With fewer lines, a comma in each can be chance.
_ENOUGH_TO_JUDGE = 10
_JSON_START = re.compile(r'\s*(\[\s*)?(\{\s*(".*)?)?')
_EXCEL_HINT = re.compile(r"sep=[,;|\t]")


def one_file(text: Iterator[str], request: Request, at_hand: int | None = None) -> Iterator[Record]:
    """The records of a file that holds all fields. Where one field is wanted, that can be bare lines.

    If only some lines of a pipe are `at_hand`, its form is told from those.
    """
    numbered = enumerate(text, 1)
    sample = list(islice(numbered, at_hand or SAMPLE))
    if sample and _EXCEL_HINT.fullmatch(sample[0][1]):
        del sample[0]
    lines = chain(sample, numbered)
    texts = [text for _, text in sample if text.strip()]
    form, single = request.data.format, len(request.fields) == 1
    # The stored format is that of the training data, and a model with one input takes bare lines as well.
    forced = "auto" if single and request.predicting else form
    if forced == "jsonl" or (forced == "auto" and texts and _is_json(texts, single)):
        yield from json_lines(lines, request)
    elif forced == "labelled":
        yield from labelled(lines, request)
    elif texts and (dialect := _dialect(sample, request, forced)):
        yield from table(lines, sample, dialect, request)
    elif texts and _may_be_labelled(request) and has_labels(texts, request) and _is_sure(texts, request, at_hand):
        if request.predicting:
            request.note(f"{request.location}: the lines begin with labels, which are left out of the input.")
        yield from labelled(lines, request)
    elif single:
        yield from (request.record([text], number) for number, text in lines if request.predicting or text.strip())
    elif texts or any(text.strip() for _, text in lines):
        raise UserError(
            f"{request.location}: cannot tell where the fields {listing(request.fields)} are in lines such as "
            f"{''.join(texts[:1]):.60}\nSeparate them by tabs, commas or semicolons, or set data.format to csv, tsv, "
            "jsonl or labelled."
        )


def _may_be_labelled(request: Request) -> bool:
    like_training = "path" in request.data.train and request.data.format in ("auto", "labelled")
    return like_training or not request.predicting


def _is_sure(texts: Sequence[str], request: Request, at_hand: int | None) -> bool:
    """A first sentence that happens to begin with a class must not cost all that follow their first word."""
    if at_hand is None or len(texts) >= _ENOUGH_TO_JUDGE:
        return True
    request.note(f"{request.location} may begin with labels, but comes too slowly to tell. It is read as bare text.")
    return False


def _is_json(texts: Sequence[str], single: bool) -> bool:
    if 2 * sum(text.lstrip().startswith(("{", "[{")) and is_json(text) for text in texts) >= len(texts):
        return True
    # A bare line can be a list of numbers, or text in brackets.
    return not single and (is_json(texts[0]) or bool(_JSON_START.fullmatch(texts[0])))


def _dialect(sample: Sequence[Line], request: Request, forced: str) -> Dialect | None:
    separators = ["\t"] if forced == "tsv" else SEPARATORS
    dialects = [Dialect.of(sample, it, quoted=it in ",;" or forced == "csv") for it in separators]
    rows = {dialect: list(dialect.rows(sample)) for dialect in dialects}
    headers = {it: header for it in dialects if (header := named_header(rows[it], request))}
    regular = {it: sum(len(row.cells) == it.width for row in rows[it]) / len(rows[it]) for it in dialects}
    single, like_training = len(request.fields) == 1, "path" in request.data.train
    for dialect, header in headers.items():
        # One name can turn up in prose, so the rest must look like a table too.
        if len(header.cells) > 1 and (not single or (dialect.width > 1 and regular[dialect] >= 0.5)):
            return dialect
    if headers and not single:
        return next(iter(headers))
    if like_training and any(header is rows[it][0] for it, header in headers.items()):
        # One column: nothing separates, and quotes are those of a CSV file.
        request.note(f"{request.location}: the first line is taken as the name of the column.")
        return Dialect("\t", 1)
    tables = [it for it in dialects if it.width > 1 and regular[it] >= 0.5]
    if forced != "auto":
        return max(tables, key=regular.__getitem__, default=dialects[0])
    if single and not like_training and not any(field.column for field in request.fields.values()):
        return None
    if single and next(iter(request.fields.values())).kind == "array" and not _is_named_table(request):
        return None
    tables = [it for it in tables if it.separator == "\t" or _is_no_chance(it, sample, regular[it], request)]
    best = max(tables, key=lambda it: (it.separator == "\t", regular[it]), default=None)
    if best and single and best.separator != "\t":
        request.note(f"{request.location} is read as columns that are separated by {SEPARATORS[best.separator]}.")
    return best


def _is_no_chance(dialect: Dialect, sample: Sequence[Line], regular: float, request: Request) -> bool:
    """Whether a mark that prose has too separates columns, where the lines could be bare or labelled text."""
    if _is_named_table(request) or not (len(request.fields) == 1 or label_and_text(request.data)):
        return True
    if regular < 0.9:
        return False
    # In prose a space follows the mark.
    tight = re.compile(rf"{re.escape(dialect.separator)}\S")
    if not all(tight.search(text) for _, text in sample if dialect.separator in text):
        return False
    return not request.predicting or len(sample) >= _ENOUGH_TO_JUDGE or request.data.format == "csv"


def _is_named_table(request: Request) -> bool:
    return bool(re.search(r"\.[ct]sv(\.\w+)?\Z", display_name(request.location), re.IGNORECASE))
