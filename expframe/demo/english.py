"""Writes the demo sets in plain English, for models that have learned the language elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from expframe.demo.corpora import distinct, write_splits

# The four parts of a sentence: who does what, where and when. Each entry has two ways to say one thing.
_PARTS = (
    (
        ("a doctor", "a physician"),
        ("a child", "a kid"),
        ("a woman", "a lady"),
        ("an old man", "an elderly gentleman"),
        ("a student", "a pupil"),
        ("a police officer", "a cop"),
        ("a chef", "a cook"),
        ("a lawyer", "an attorney"),
    ),
    (
        ("buys a bicycle", "purchases a bike"),
        ("repairs a car", "fixes an automobile"),
        ("takes a photo", "snaps a picture"),
        ("watches a film", "sees a movie"),
        ("reads a book", "looks through a novel"),
        ("eats a meal", "has some food"),
        ("throws a stone", "tosses a rock"),
        ("takes a nap", "sleeps for a while"),
    ),
    (
        ("in the forest", "in the woods"),
        ("by the sea", "near the ocean"),
        ("outside a shop", "in front of a store"),
        ("on the street", "on the road"),
        ("at home", "in the house"),
        ("on a ship", "aboard a boat"),
    ),
    (
        ("at dawn", "at sunrise"),
        ("at noon", "at midday"),
        ("at dusk", "at sunset"),
        ("in autumn", "in the fall"),
        ("during a storm", "in bad weather"),
        ("every week", "once a week"),
    ),
)

# For each topic, who acts and what they do.
_TOPICS = {
    "sport": (
        "the coach, the goalkeeper, our team, the referee, a young sprinter, the champion, the captain, a tennis star",
        "won the final, missed a penalty, trained for the marathon, left the stadium, lost the match, "
        "broke a world record, lifted the trophy, joined another club",
    ),
    "food": (
        "the chef, a baker, my grandmother, the waiter, a hungry guest, the butcher, our cook, the cafe owner",
        "baked fresh bread, tasted the soup, chopped the onions, served a spicy curry, roasted a chicken, "
        "tried a new recipe, ordered dessert, made pancakes",
    ),
    "business": (
        "the bank, an investor, the company, our manager, a large retailer, the accountant, the board, a trader",
        "raised prices, sold the shares, reported higher profits, cut the budget, announced a merger, "
        "paid off a loan, signed a contract, hired more staff",
    ),
    "science": (
        "a physicist, the laboratory, an astronomer, the biologist, a chemist, the professor, a geologist, our lab",
        "discovered a planet, measured the radiation, repeated the experiment, studied the cells, tested a theory, "
        "found a new molecule, examined a fossil, sequenced a genome",
    ),
}
_TIMES = ("yesterday", "last week", "this morning", "on Friday", "in March", "again", "at last", "a year ago")


def similarity(folder: Path) -> None:
    """Pairs of sentences, scored from 1 to 5: one point more for each of their four parts that means the same.

    A shared meaning is as often in other words as in the same, so counting common words is not enough.
    """
    random, sizes = np.random.RandomState(0), {"train": 600, "dev": 100, "test": 100}
    lines: dict[str, None] = {}
    while len(lines) < sum(sizes.values()):
        shared = random.permutation(len(_PARTS)) < random.randint(len(_PARTS) + 1)
        text, other = [], []
        for meanings, is_shared in zip(_PARTS, shared, strict=True):
            first, second = random.permutation(len(meanings))[:2]
            text.append(_pick(random, meanings[first]))
            other.append(_pick(random, meanings[first if is_shared else second]))
        if text != other:
            lines[f"{_sentence(text)}\t{_sentence(other)}\t{1 + shared.sum()}"] = None
    write_splits(folder, "tsv", lines, sizes, header="text\tother\tscore\n")


def topics(folder: Path) -> None:
    """Sentences labelled by what they are about: sport, food, business or science."""
    random, sizes = np.random.RandomState(0), {"train": 400, "dev": 100, "test": 100}

    def draw() -> str:
        topic = _pick(random, list(_TOPICS))
        return f"{topic} {_sentence_about(random, topic)}"

    write_splits(folder, "txt", distinct(draw), sizes)


def mixed_topics(folder: Path) -> None:
    """Texts of one to three sentences, labelled with every topic that they touch."""
    random, sizes = np.random.RandomState(0), {"train": 400, "dev": 100, "test": 100}

    def draw() -> str:
        chosen = [_pick(random, list(_TOPICS)) for _ in range(random.randint(1, 4))]
        text = " ".join(_sentence_about(random, topic) for topic in chosen)
        return f"{text}\t{','.join(sorted(set(chosen)))}"

    write_splits(folder, "tsv", distinct(draw), sizes, header="text\tlabel\n")


def _sentence_about(random: np.random.RandomState, topic: str) -> str:
    return _sentence([*(_pick(random, phrases.split(", ")) for phrases in _TOPICS[topic]), _pick(random, _TIMES)])


def _pick(random: np.random.RandomState, choices: Sequence[str]) -> str:
    return choices[random.randint(len(choices))]


def _sentence(parts: Sequence[str]) -> str:
    text = " ".join(parts)
    return f"{text[0].upper()}{text[1:]}."
