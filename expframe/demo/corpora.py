"""Writes the demo sets in a toy English: corpora for classification, tagging and translation, with word vectors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

_KINDS = {
    "person": "man woman child farmer teacher doctor sailor baker painter singer pilot dancer judge nurse king queen",
    "animal": "horse dog cat goat fox bear rabbit sheep camel wolf donkey monkey tiger lion mouse duck",
    "thing": "boat basket ladder bicycle lamp drum kettle wagon hammer blanket mirror bottle ball chair rope box",
    "place": "river garden market bridge forest tower harbour meadow castle village beach station",
    "quality": "old young small large red green blue white quiet happy tired clever heavy bright wet brave",
    "verb": "rides sees follows finds carries paints pulls hides watches washes lifts draws pushes wants",
    "preposition": "near behind beside under",
    "article": "a the",
}
_WORDS = {kind: words.split() for kind, words in _KINDS.items()}
_CLASSES = ("person", "animal", "thing")
_VECTOR_WIDTH = 50


def classification(folder: Path) -> None:
    """Sentences labelled by what their object is: a person, an animal or a thing.

    The subject is of the same kinds, so a model has to read word order, and not only count words.
    """
    random, sizes = np.random.RandomState(0), {"train": 1500, "dev": 200, "test": 200}
    write_splits(folder, "txt", distinct(partial(_labelled_sentence, random)), sizes)
    _write_vectors(folder / "vectors.bin", random)


def chunking(folder: Path) -> None:
    """Sentences in CoNLL's columns, whose phrases are tagged as the subject, the object or the place.

    Subjects and objects are made of the same words, so a model has to read the context, and not only the word.
    """
    random, sizes = np.random.RandomState(0), {"train": 600, "dev": 100, "test": 100}
    write_splits(folder, "conll", distinct(partial(_tagged_sentence, random)), sizes)
    _write_vectors(folder / "vectors.bin", random)


def translation(folder: Path) -> None:
    """Sentences and their translations into an invented language.

    That language puts the verb last and adjectives after nouns, has postpositions, and marks objects on their article,
    so a model has to reorder and agree, and not only look words up.
    """
    random, sizes = np.random.RandomState(0), {"train": 4000, "dev": 200, "test": 200}
    lexicon = _lexicon(random)
    pairs: dict[str, str] = {}
    while len(pairs) < sum(sizes.values()):
        source, target = _sentence_pair(random, lexicon)
        pairs[source] = target
    write_splits(folder, "source", pairs.keys(), sizes)
    write_splits(folder, "target", pairs.values(), sizes)
    _write_vectors(folder / "vectors.bin", random)


def distinct(draw: Callable[[], str]) -> Iterator[str]:
    """Draws examples for as long as they are asked for, and leaves out repeats."""
    seen = set()
    while True:
        if (example := draw()) not in seen:
            seen.add(example)
            yield example


def write_splits(
    folder: Path, extension: str, lines: Iterable[str], sizes: Mapping[str, int], header: str = ""
) -> None:
    """Divides the lines, in order, between a file for each split."""
    remaining = iter(lines)
    for split, size in sizes.items():
        text = header + "".join(f"{line}\n" for line in islice(remaining, size))
        (folder / f"{split}.{extension}").write_bytes(text.encode())


def _pick(random: np.random.RandomState, *kinds: str) -> str:
    """A word of one of these kinds."""
    words = [word for kind in kinds for word in _WORDS[kind]]
    return words[random.randint(len(words))]


def _phrase(random: np.random.RandomState, *kinds: str) -> list[str]:
    qualities = [_pick(random, "quality")] if random.rand() < 0.5 else []
    return [_pick(random, "article"), *qualities, _pick(random, *kinds)]


def _tagged_sentence(random: np.random.RandomState) -> str:
    def span(role: str, *kinds: str) -> list[str]:
        return [f"{word} {'I' if place else 'B'}-{role}" for place, word in enumerate(_phrase(random, *kinds))]

    rows = [*span("SUBJECT", *_CLASSES), f"{_pick(random, 'verb')} O", *span("OBJECT", *_CLASSES)]
    if random.rand() < 0.5:
        rows += [f"{_pick(random, 'preposition')} O", *span("PLACE", "place")]
    return "".join(f"{row}\n" for row in [*rows, ". O"])


def _labelled_sentence(random: np.random.RandomState) -> str:
    phrase = partial(_phrase, random)
    label = _CLASSES[random.randint(len(_CLASSES))]
    words = [*phrase(*_CLASSES), _pick(random, "verb"), *phrase(label)]
    if random.rand() < 0.5:
        words += [_pick(random, "preposition"), *phrase("place")]
    return " ".join([label, *words, "."])


def _lexicon(random: np.random.RandomState) -> dict[str, str]:
    syllables = [consonant + vowel for consonant in "bdfgklmprstv" for vowel in "aeiou"]
    invented = [first + second for first in syllables for second in syllables]
    words = [word for kind in _WORDS.values() for word in kind]
    return {word: invented[index] for word, index in zip(words, random.permutation(len(invented)), strict=False)}


def _sentence_pair(random: np.random.RandomState, lexicon: dict[str, str]) -> tuple[str, str]:
    def phrase(*kinds: str, ending: str = "") -> tuple[list[str], list[str]]:
        article, noun = _pick(random, "article"), _pick(random, *kinds)
        qualities = [_pick(random, "quality")] if random.rand() < 0.5 else []
        return [article, *qualities, noun], [lexicon[article] + ending, *(lexicon[w] for w in (noun, *qualities))]

    subject, subject_translated = phrase("person", "animal")
    verb = _pick(random, "verb")
    object_, object_translated = phrase("person", "animal", "thing", ending="n")
    source, target = [*subject, verb, *object_], subject_translated
    if random.rand() < 0.5:
        preposition, (place, place_translated) = _pick(random, "preposition"), phrase("place")
        source += [preposition, *place]
        target += [*place_translated, lexicon[preposition]]
    return " ".join([*source, "."]), " ".join([*target, *object_translated, lexicon[verb], "."])


def _write_vectors(path: Path, random: np.random.RandomState) -> None:
    """A binary word2vec file in which words of a kind lie together. Like a real one, it lacks a few corpus words."""
    records = []
    for words in (*_WORDS.values(), ["."]):
        centre = random.normal(0, 0.3, _VECTOR_WIDTH)
        for word in words[:-1] if len(words) > 14 else words:
            vector = centre + random.normal(0, 0.4, _VECTOR_WIDTH)
            records.append(f"{word} ".encode() + vector.astype("<f4").tobytes() + b"\n")
    path.write_bytes(f"{len(records)} {_VECTOR_WIDTH}\n".encode() + b"".join(records))
