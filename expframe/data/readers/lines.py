"""Reads lines that each hold one bare value."""

from collections.abc import Iterator

from expframe.data.readers.base import FormatReader, InputFile, Record


class PlainLinesReader(FormatReader):
    """Each line is the value of the one wanted field. Prediction answers blank lines too, to stay aligned."""

    description = "plain lines"

    def recognise(self, file: InputFile) -> bool:
        return len(file.wanted) == 1

    def records(self, file: InputFile) -> Iterator[Record]:
        warn_of_columns(file)
        return (file.record([text], number) for number, text in file.lines() if file.predicting or text.strip())


def warn_of_columns(file: InputFile) -> None:
    """Points out a file whose lines are each taken whole as a text, although they look like the rows of a table."""
    (name, field), *_ = file.fields.items()
    widths = {len(text.strip().split("\t")) for text in file.sample_texts}
    if field.is_text and len(widths) == 1 and (width := min(widths)) > 1:
        advice = "Keep only the column that is meant."
        if field.config.answer:
            advice = f'If they are several references, give each a file: "data.{file.request.split}.{name}=[FILE,FILE]"'
        file.warn(
            f"{file.location} has {width} columns between tabs, and each whole line is taken as one {name}. {advice}"
        )
