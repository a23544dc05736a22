"""Reading text vectors with nothing cached, against the usual ways. Imports before `start()` are not timed."""

import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import measure, text_vectors

_WIDTH = 100
_REPEATS = 5

_OURS = """
import expframe.vectors
start()
assert expframe.vectors.load(path).matrix.shape == (count, width)
"""
_GENSIM = """
from gensim.models import KeyedVectors
start()
assert KeyedVectors.load_word2vec_format(path).vectors.shape == (count, width)
"""
_LOADTXT = """
import numpy as np
start()
matrix = np.loadtxt(path, np.float32, comments=None, skiprows=1, usecols=range(1, width + 1), encoding="utf-8")
assert matrix.shape == (count, width)
"""
_PANDAS = """
import pandas as pd
start()
frame = pd.read_csv(path, sep=" ", header=None, skiprows=1, index_col=0, quoting=3, na_filter=False)
assert frame.to_numpy("float32").shape == (count, width)
"""
_OURS_WANTED = """
import random
import expframe.vectors
words = [f"w{{row}}" for row in random.Random(0).sample(range(count), {wanted})]
start()
assert expframe.vectors.load(path, words).matrix.shape == (len(words), width)
"""
_BARE_LOOP = """
with open(path, encoding="utf-8") as file:
    for line in file:
        pass
"""


def rows(scratch: Path, scale: float = 1.0) -> list[tuple[str, str, str]]:
    """The work, its target, and what was measured. `scale` multiplies the numbers of vectors."""
    *whole, large, wanted = (max(2, round(count * scale)) for count in (200_000, 400_000, 2_419_080, 30_000))
    return [*(_whole_file(scratch, count) for count in whole), _wanted_words(scratch, large, wanted)]


def _whole_file(scratch: Path, count: int) -> tuple[str, str, str]:
    # In turns, because the machine's speed drifts.
    turns = [[_run(code, scratch, count, 1)["seconds"] for code in (_OURS, _GENSIM)] for _ in range(_REPEATS)]
    ours, gensim = map(median, zip(*turns, strict=True))
    ratios = sorted(theirs / own for own, theirs in turns)
    loadtxt, pandas = (_run(code, scratch, count, repeats=1)["seconds"] for code in (_LOADTXT, _PANDAS))
    return (
        f"Parse all of {count:,} x {_WIDTH} text, nothing cached",
        "25 times gensim's speed or better, and ahead of `np.loadtxt` and pandas",
        f"{ours:.2f} s, {gensim / ours:.1f} times gensim's speed ({gensim:.1f} s), "
        f"{ratios[0]:.1f} to {ratios[-1]:.1f} by turn; "
        f"`np.loadtxt` {loadtxt:.2f} s, pandas {pandas:.2f} s",
    )


def _wanted_words(scratch: Path, count: int, wanted: int) -> tuple[str, str, str]:
    ours = _run(_OURS_WANTED.format(wanted=wanted), scratch, count)
    loop = _run(_BARE_LOOP, scratch, count)["seconds"]
    return (
        f"{wanted:,} wanted words out of {count:,} x {_WIDTH} text",
        "within twice a bare Python loop over the file's lines; under 300 MB",
        f"{ours['seconds']:.2f} s, {ours['seconds'] / loop:.1f} times the loop ({loop:.2f} s); "
        f"{ours['peak_mb']:,.0f} MB",
    )


def _run(code: str, scratch: Path, count: int, repeats: int = _REPEATS) -> dict[str, Any]:
    """The median time and the highest peak, each run starting with an empty cache."""
    path = text_vectors(scratch, count, _WIDTH)
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=path.parent) as cache:
            runs.append(measure(f"path, count, width = {str(path), count, _WIDTH}\n{code}", {"EXPFRAME_CACHE": cache}))
    return {"seconds": median(run["seconds"] for run in runs), "peak_mb": max(run["peak_mb"] for run in runs)}
