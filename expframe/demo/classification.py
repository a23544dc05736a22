"""Sentences of the toy English, labelled by what their object is: a person, an animal or a thing.

The subject is of the same kinds, so a model has to read word order, and not only count words.
"""

from pathlib import Path

import numpy as np

from expframe.demo.language import WORDS, pick, write_vectors

_SIZES = {"train": 1500, "dev": 200, "test": 200}
_CLASSES = ("person", "animal", "thing")


def write(folder: Path) -> None:
    random = np.random.RandomState(0)
    distinct: dict[str, None] = {}
    while len(distinct) < sum(_SIZES.values()):
        distinct[_line(random)] = None
    lines = iter(distinct)
    for split, size in _SIZES.items():
        (folder / f"{split}.txt").write_bytes("".join(f"{next(lines)}\n" for _ in range(size)).encode())
    write_vectors(folder / "vectors.bin", WORDS | {"mark": ["."]}, random)


def _line(random: np.random.RandomState) -> str:
    def phrase(*kinds: str) -> list[str]:
        qualities = [pick(random, "quality")] if random.rand() < 0.5 else []
        return [pick(random, "article"), *qualities, pick(random, *kinds)]

    label = _CLASSES[random.randint(len(_CLASSES))]
    words = [*phrase(*_CLASSES), pick(random, "verb"), *phrase(label)]
    if random.rand() < 0.5:
        words += [pick(random, "preposition"), *phrase("place")]
    return " ".join([label, *words, "."])
