"""A corpus from the toy English into an invented language.

That language puts the verb last and adjectives after nouns, has postpositions, and marks objects on their article, so
a model has to reorder and agree, and not only look words up.
"""

from pathlib import Path

import numpy as np

from expframe.demo.language import WORDS, pick, write_vectors

_SIZES = {"train": 4000, "dev": 200, "test": 200}


def write(folder: Path) -> None:
    random = np.random.RandomState(0)
    lexicon = _lexicon(random)
    pairs: dict[str, str] = {}
    while len(pairs) < sum(_SIZES.values()):
        source, target = _sentence(random, lexicon)
        pairs[source] = target
    sources = iter(pairs)
    for split, size in _SIZES.items():
        chosen = [next(sources) for _ in range(size)]
        (folder / f"{split}.source").write_bytes("".join(f"{line}\n" for line in chosen).encode())
        (folder / f"{split}.target").write_bytes("".join(f"{pairs[line]}\n" for line in chosen).encode())
    write_vectors(folder / "vectors.bin", WORDS | {"mark": ["."]}, random)


def _lexicon(random: np.random.RandomState) -> dict[str, str]:
    syllables = [consonant + vowel for consonant in "bdfgklmprstv" for vowel in "aeiou"]
    forms = [first + second for first in syllables for second in syllables]
    words = [word for kind in WORDS.values() for word in kind]
    return {word: forms[index] for word, index in zip(words, random.permutation(len(forms)), strict=False)}


def _sentence(random: np.random.RandomState, lexicon: dict[str, str]) -> tuple[str, str]:
    def phrase(*kinds: str, ending: str = "") -> tuple[list[str], list[str]]:
        article, noun = pick(random, "article"), pick(random, *kinds)
        qualities = [pick(random, "quality")] if random.rand() < 0.5 else []
        return [article, *qualities, noun], [lexicon[article] + ending, *(lexicon[w] for w in (noun, *qualities))]

    subject, subject_translated = phrase("person", "animal")
    verb = pick(random, "verb")
    object_, object_translated = phrase("person", "animal", "thing", ending="n")
    source, target = [*subject, verb, *object_], subject_translated
    if random.rand() < 0.5:
        preposition, (place, place_translated) = pick(random, "preposition"), phrase("place")
        source += [preposition, *place]
        target += [*place_translated, lexicon[preposition]]
    return " ".join([*source, "."]), " ".join([*target, *object_translated, lexicon[verb], "."])
