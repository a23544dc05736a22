"""Shows what was read: each file's form and columns, the number of examples, the classes, and the unknown tokens."""

from collections.abc import Iterator, Mapping

from expframe.core import format_shape
from expframe.data.checks.classes import class_counts
from expframe.data.checks.copies import find_copies
from expframe.data.checks.texts import count_unknown
from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, TokenField

Fact = tuple[str, str]
"""What it is about, such as a file or a field, and what there is to say."""

_CLASSES_SHOWN = 12


def describe_corpus(corpus: Corpus, fields: Mapping[str, Field]) -> Iterator[Fact]:
    for split, examples in ({"train": corpus.train} | corpus.held_out).items():
        if corpus.data.files(split):
            yield from describe_files(examples)
    sizes = [_count(len(corpus.train), "training example")]
    for split, examples in corpus.held_out.items():
        fold = f"fold {corpus.data.fold} of {corpus.data.folds}, counted from 0"
        notes = [] if corpus.data.files(split) else [fold if split == "test" else "split off the training data"]
        notes += [f"{copies:,} of them also in training"] if (copies := find_copies(corpus, examples).sum()) else []
        sizes.append(", ".join([_count(len(examples), f"{split} example"), *notes]))
    yield "examples", "; ".join(sizes)
    for name, field in fields.items():
        yield name, _describe_field(field, corpus)


def describe_files(examples: Examples) -> Iterator[Fact]:
    origin, count = examples.origin, max(map(len, examples.columns.values()))
    ignored = f", and {origin.ignored:,} more that `ignore` drops" if origin.ignored else ""
    for layout in origin.layouts:
        field = f" of {layout.fields[0]}" if len(origin.layouts) > 1 and not layout.names else ""
        yield layout.file, f"{layout}{field}; {_count(count, 'example')}{ignored}"


def _describe_field(field: Field, corpus: Corpus) -> str:
    if not isinstance(field, TokenField):
        return "a number" if field.is_scalar else f"{field.dtype}, {format_shape([size or 0 for size in field.shape])}"
    if field.holds_classes:
        counts = class_counts(field, corpus.usable)
        form = "{:.40} ({:,})" if any(name[-1].isdigit() for name in counts) else "{:.40} {:,}"
        shown = ", ".join(form.format(name, count) for name, count in counts.most_common(_CLASSES_SHOWN))
        more = f", and {len(counts) - _CLASSES_SHOWN:,} more" if len(counts) > _CLASSES_SHOWN else ""
        kind = ""
        if field.is_label_set:
            kind = f"a multi-label corpus, with {counts.total() / len(corpus.usable):.1f} labels an example; "
        return f"{kind}{len(counts):,} class{'' if len(counts) == 1 else 'es'}: {shown}{more}"
    splits = {"training": corpus.train} | corpus.held_out
    rates = {split: count_unknown(field, examples) for split, examples in splits.items()}
    unknown = ", ".join(f"{count / max(1, total):.1%} in {split}" for split, (count, total) in rates.items())
    return f"a vocabulary of {len(field.vocabulary):,}; unknown tokens: {unknown}"


def format_facts(facts: list[Fact]) -> str:
    """Two aligned columns. A fact may have further lines."""
    width = min(30, max(len(subject) for subject, _ in facts))
    return "\n".join(f"  {subject:{width}}  " + fact.replace("\n", f"\n  {'':{width}}  ") for subject, fact in facts)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
