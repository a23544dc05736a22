"""A toy English, and word vectors in which words of a kind lie together."""

from collections.abc import Mapping, Sequence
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
WORDS = {kind: words.split() for kind, words in _KINDS.items()}

_WIDTH = 50


def pick(random: np.random.RandomState, *kinds: str) -> str:
    """A word of one of these kinds."""
    words = [word for kind in kinds for word in WORDS[kind]]
    return words[random.randint(len(words))]


def write_vectors(path: Path, kinds: Mapping[str, Sequence[str]], random: np.random.RandomState) -> None:
    """Writes word2vec's binary format. Like any real file, it lacks a few of the corpus's words."""
    records = []
    for words in kinds.values():
        centre = random.normal(0, 0.3, _WIDTH)
        for word in words[:-1] if len(words) > 14 else words:
            vector = centre + random.normal(0, 0.4, _WIDTH)
            records.append(f"{word} ".encode() + vector.astype("<f4").tobytes() + b"\n")
    path.write_bytes(f"{len(records)} {_WIDTH}\n".encode() + b"".join(records))
