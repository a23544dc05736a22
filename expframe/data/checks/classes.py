"""Checks the classes of a field of labels or tags: their number, those that only dev or test has, and odd ones."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping

from expframe.core import listing
from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.fields import TokenField
from expframe.data.fields.classes import LABEL_SEPARATOR
from expframe.data.findings import Finding
from expframe.data.readers.tables import headers

# With fewer examples than this, classes need not recur.
_EXAMPLES_FOR_RECURRENCE = 20
# A class with one example stands out where all the others have this many.
_EXAMPLES_OF_A_USUAL_CLASS = 3


def check_training(field: TokenField, corpus: Corpus, own_files: Mapping[str, Examples]) -> Iterator[Finding]:
    """`own_files` has the examples of each split that has files, with the dev set in `train` if it was split off."""
    counts = class_counts(field, own_files["train"])
    yield from _check_spelling(field, counts)
    if not field.config.answer:
        return
    if len({*counts, *field.vocabulary.tokens}) == 1 and not field.is_label_set:
        yield Finding(
            f"field {field.name} has the one class {min(counts)!r}, so there is nothing to learn, and any model would "
            f"score perfectly. Check that it is read from the right place: {_source(field, corpus.train)}.",
            "one_class",
            refuses=True,
        )
    total = counts.total()
    if (
        field.is_label
        and total >= _EXAMPLES_FOR_RECURRENCE
        and 2 * sum(count == 1 for count in counts.values()) > total
    ):
        # One example of each class can be meant, if the dev set then asks for those classes.
        yield Finding(
            f"field {field.name} has {len(counts):,} classes in {total:,} examples, such as {_shown(counts, 3)}, which "
            "suggests ids, texts or measurements. Check that it is read from the right place: "
            f"{_source(field, corpus.train)}. Measurements need a field of kind number, and a Regressor.",
            "unique_classes",
            refuses=2 * _unknown(field, class_counts(field, corpus.dev)).total() > len(corpus.dev),
        )
        return
    if field.is_label:
        yield from _check_odd_classes(field, own_files)
        yield from _check_repeated_first_row(field, own_files["train"], counts)
    for split, examples in corpus.held_out.items():
        yield from check_known(field, split, examples, may_refuse=split in own_files)


def check_known(field: TokenField, split: str, examples: Examples, may_refuse: bool) -> Iterator[Finding]:
    """Counts the answers whose class the model does not have. If they are most, no score would mean anything."""
    if not field.config.answer or not (unknown := _unknown(field, counts := class_counts(field, examples))):
        return
    total, answers = counts.total(), "tags" if field.is_tags else "labels"
    is_most = 2 * unknown.total() > total
    yield Finding(
        f"field {field.name}: {unknown.total():,} of {total:,} {split} {answers} are of classes that training lacks, "
        f"and count as errors: {_shown(unknown, 5)}. Training has {_shown(Counter(field.vocabulary.tokens), 5)}."
        + (" Spell the classes alike in all files." if is_most else ""),
        "unknown_classes",
        refuses=may_refuse and is_most,
    )


def class_counts(field: TokenField, examples: Examples) -> Counter[str]:
    return Counter(field.column(examples).counts(examples.rows))


def _unknown(field: TokenField, counts: Counter[str]) -> Counter[str]:
    known = set(field.vocabulary.tokens)
    return Counter({name: count for name, count in counts.items() if name not in known})


def _check_spelling(field: TokenField, counts: Counter[str]) -> Iterator[Finding]:
    if field.is_tags:
        return
    seen: dict[str, str] = {}
    for label in counts:
        if (other := seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)) != label:
            yield Finding(
                f"field {field.name} has both {other!r} and {label!r}, which are two classes. If they should be "
                f"one, correct the file; {field.key}.lowercase=true joins those that differ in case.",
                "odd_classes",
            )
            break
    parts = {label: {part.strip() for part in LABEL_SEPARATOR.split(label)} for label in counts}
    joined = Counter({label: counts[label] for label, its in parts.items() if len(its) > 1 and its <= counts.keys()})
    if joined:
        yield Finding(
            f"field {field.name}: {joined.total():,} examples seem to have several labels, as in {_shown(joined, 3)}. "
            f"Each combination is a class of its own. To predict each label, add {field.key}.kind=labels",
            "odd_classes",
        )


def _check_odd_classes(field: TokenField, own_files: Mapping[str, Examples]) -> Iterator[Finding]:
    """A class with one example, among classes with many, is often a header, a title or a row of totals."""
    by_split = {split: class_counts(field, examples) for split, examples in own_files.items()}
    # An odd class has one example in each file that has it, since a header may be in them all.
    totals = sum(by_split.values(), Counter[str]())
    usual = {name: totals[name] for counts in by_split.values() for name, count in counts.items() if count > 1}
    odd = totals.keys() - usual.keys()
    if not usual or len(odd) > len(usual):
        return
    are_rare = len(odd) <= 3 and min(usual.values()) >= _EXAMPLES_OF_A_USUAL_CLASS
    for split, examples in own_files.items():
        for name in sorted(odd & by_split[split].keys()):
            where = examples.where(field.column(examples).first_row_with(name, examples.rows), field.name)
            holders = [own_files[other] for other, counts in by_split.items() if name in counts]
            stands_out = (len(odd) == 1 and sum(usual.values()) >= 8) or headers.shape(name) not in map(
                headers.shape, usual
            )
            # Without the row, a single class would be left, and no corpus is meant to be that.
            if stands_out and len(totals) > 2 and all(_may_be_header(name, field, holder) for holder in holders):
                question = f"{where} may be column names or an example: no other row has the class {name!r}."
                yield Finding(f"{question} {headers.ADVICE}", "format", refuses=True)
            elif split == "train" and are_rare and totals[name] == 1:
                yield Finding(
                    f"{where} is the only example of the class {name!r}. If it is a header, a title or a total, delete "
                    f"it, or add {field.advice_to_ignore([name])}",
                    "odd_classes",
                )


def _check_repeated_first_row(field: TokenField, examples: Examples, counts: Counter[str]) -> Iterator[Finding]:
    """The header of several files that were joined has a class that recurs, so the reader takes it for an example."""
    name = field.column(examples).tokens(examples.rows[0])[0]
    if not 1 < counts[name] < counts.total() / 10 or not headers.is_name(name):
        return
    layout = examples.origin.layout_of(field.name)
    if not layout or not layout.columns or layout.names:
        return
    rows = examples.fingerprints(examples.columns)
    if (rows == rows[0]).sum() == counts[name]:
        yield Finding(
            f"{examples.where(0, field.name)} occurs {counts[name]:,} times, and no other row has its class {name!r}. "
            "If it is the header of files that were joined, add data.header=true",
            "odd_classes",
        )


def _may_be_header(name: str, field: TokenField, examples: Examples) -> bool:
    """Whether a class is that of the first row of a table, which was taken as an example without being sure."""
    layout = examples.origin.layout_of(field.name)
    is_first = field.column(examples).tokens(0) == [name]
    return layout is not None and layout.may_have_header and is_first and headers.is_name(name)


def _source(field: TokenField, examples: Examples) -> str:
    layout = examples.origin.layout_of(field.name)
    return f"{layout.file} is read as {layout}" if layout else f"see {field.key}.column"


def _shown(counts: Counter[str], most: int) -> str:
    return listing((f"{name!r:.40}" for name, _ in counts.most_common()), most)
