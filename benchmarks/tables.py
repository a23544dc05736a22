"""Measures filling, training, saving and restoring large embedding tables."""

import shutil
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness import measure, text_vectors

_REPEATS = 3
_FILL_WIDTH = 100
_TABLE_WIDTH = 200

_TENSORFLOW = """
import numpy as np
from expframe.core.tensorflow import tf, v1
tf.Graph  # Triggers the lazy import of TensorFlow, which must not be timed.
"""
_FEED = """
with tf.Graph().as_default(), v1.Session() as session:
    fed = v1.placeholder(tf.float16, matrix.shape)
    session.run(v1.Variable(fed).initializer, {fed: matrix})
"""
_SPLIT_LINES = """
start()
matrix, words = np.empty((count, width), np.float16), []
with open(path, encoding="utf-8") as file:
    next(file)
    for row, line in enumerate(file):
        word, *values = line.split()
        words.append(word)
        matrix[row] = [float(value) for value in values]
"""
_NP_LOAD = """
start()
matrix = np.load(npy)
"""
# What a first run does for `init.vectors`, with the vocabulary taken from the file.
_OUR_FILL = """
import time
from expframe.data.corpus import Corpus
from expframe.graph.variables import Variable, fill_all
from expframe.runs.job import resolve
from expframe.sources.base import VariableSpec
from expframe.sources.resources import FirstRunResources, fit_fields

arguments += [f"model.source_embedding.init.vectors={path}", "data.fields.source.vocab.from_vectors=all"]
config = resolve(arguments).config
corpus = Corpus.read(config.data)
start()
sources = FirstRunResources(config, corpus, None)
vocabulary = fit_fields(corpus, sources)["source"].vocabulary
spec = VariableSpec("source_embedding", "table", (len(vocabulary), width), "float16", vocabulary, is_table=True)
sources.bind([spec])
filling = time.perf_counter()
with tf.Graph().as_default(), v1.Session() as session:
    fill_all(session, [(Variable(spec, None, ["", ""]), sources.weights[spec.name]())])
result["fill"] = time.perf_counter() - filling
"""
_TRAIN = """
import sys, expframe
opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
expframe.train([*arguments, "hooks.probe._target_=benchmarks.probe.Probe"])
from benchmarks.probe import MEASUREMENTS
result.update(MEASUREMENTS, sources_opened=sum(name.startswith(source) for name in opened))
"""
_COMPARE = """
table = tf.train.load_checkpoint(checkpoints).get_tensor("source_embedding/table")
expected = np.load(source, mmap_mode="r")
result["equal"] = np.array_equal(table[: len(expected)], expected)
"""


def rows(scratch: Path, scale: float = 1.0) -> list[tuple[str, str, str]]:
    """The work, its target, and what was measured. `scale` multiplies the numbers of rows."""
    text, large, small = (max(100, round(count * scale)) for count in (2_419_080, 3_000_000, 30_000))
    return [_float16(scratch, text), *_frozen(scratch, large), _fine_tuned(scratch, large, small)]


def _run(code: str, cache: str | Path, **names: Any) -> dict[str, Any]:
    return measure(
        "".join(f"{name} = {value!r}\n" for name, value in names.items()) + _TENSORFLOW + code,
        {"EXPFRAME_CACHE": cache},
    )


def _translation(scratch: Path, words: int) -> list[str]:
    """The arguments of `seq2seq_w2v` on a generated corpus, whose source words are drawn from `words` table rows."""
    random = np.random.default_rng(0)
    for name, size in (("source", words), ("target", 1000)):
        lines = (" ".join(f"w{word}" for word in line) + "\n" for line in random.integers(size, size=(2000, 12)))
        (scratch / f"corpus-{words}.{name}").write_text("".join(lines))
    files = [f"data.train.{name}={scratch}/corpus-{words}.{name}" for name in ("source", "target")]
    return ["+experiment=seq2seq_w2v", *files, "metrics=null", "train.monitor=loss", "train.eval_every=1000"]


def _float16(scratch: Path, count: int) -> tuple[str, str, str]:
    path = text_vectors(scratch, count, _FILL_WIDTH)
    names = {"path": str(path), "count": count, "width": _FILL_WIDTH}
    with tempfile.TemporaryDirectory(dir=scratch) as cache:
        first, *cached = (
            _run(_OUR_FILL, cache, arguments=_translation(scratch, count), **names) for _ in range(1 + _REPEATS)
        )
        split = _run(_SPLIT_LINES + _FEED, cache, **names)["seconds"]
        half, single = (
            median(_run(_NP_LOAD + _FEED, cache, npy=str(npy))["seconds"] for _ in range(_REPEATS))
            for npy in (_matrix(scratch, count, _FILL_WIDTH, dtype) for dtype in ("float16", "float32"))
        )
    again, fill = (median(run[key] for run in cached) for key in ("seconds", "fill"))
    return (
        f"{count:,} x {_FILL_WIDTH} text into a float16 variable",
        "4 times faster than splitting lines in Python and feeding a placeholder; from the cache, within 3 times "
        "`np.load` and one such feed",
        f"{first['seconds']:.1f} s, {split / first['seconds']:.1f} times faster ({split:.1f} s). From the cache "
        f"{again:.2f} s, of which {again - fill:.2f} s are spent on the words: {again / half:.1f} times a float16 "
        f".npy ({half:.2f} s), and {again / single:.1f} times a float32 one ({single:.2f} s)",
    )


def _matrix(scratch: Path, count: int, width: int, dtype: str = "float32") -> Path:
    path = scratch / f"matrix-{count}x{width}-{dtype}.npy"
    if not path.exists():
        np.save(path, np.random.default_rng(0).standard_normal((count, width), np.float32).astype(dtype))
    return path


def _table(scratch: Path, count: int, *overrides: str) -> dict[str, Any]:
    """The variables that _TRAIN needs, for a new run whose table comes from an .npy matrix and a word list."""
    words = scratch / f"words-{count}.txt"
    words.write_text("".join(f"w{row}\n" for row in range(count)))
    shutil.rmtree(scratch / "run", ignore_errors=True)
    source = str(_matrix(scratch, count, _TABLE_WIDTH))
    settings = [f"run_dir={scratch}/run", f"data.fields.source.vocab.path={words}", "train.keep_last=2"]
    settings += [f"model.source_embedding.{setting}" for setting in (f"init.vectors={source}", *overrides)]
    return {"arguments": [*_translation(scratch, count), *settings], "source": source}


def _train(scratch: Path, table: dict[str, Any], steps: int) -> dict[str, Any]:
    return _run(_TRAIN, scratch / "cache", **table | {"arguments": [*table["arguments"], f"train.steps={steps}"]})


def _frozen(scratch: Path, count: int) -> list[tuple[str, str, str]]:
    baseline = _train(scratch, _table(scratch, 100, "freeze=true"), 10)["peak_mb"]
    table = _table(scratch, count, "freeze=true", "partitions=8")
    first, restored = _train(scratch, table, 10), _train(scratch, table, 20)
    checkpoints = scratch / "run" / "checkpoints"
    equal = _run(_COMPARE, scratch / "cache", checkpoints=str(checkpoints), source=table["source"])["equal"]
    size = count * _TABLE_WIDTH * 4 / 1e6
    # By inode, so that hard links count once.
    disk = sum({stat.st_ino: stat.st_size for stat in map(Path.stat, checkpoints.iterdir())}.values()) / 1e6
    peak = max(first["peak_mb"], restored["peak_mb"])
    return [
        (
            f"{count:,} x {_TABLE_WIDTH} float32 in 8 partitions, frozen: load, train, save, restore",
            "every row equal to the source; graph under 2 MB; peak memory at most 1.3 times the table plus "
            "TensorFlow's own",
            f"rows {'equal' if equal else 'DIFFER'}; graph {first['graph_mb']:.2f} MB; peak {peak:,.0f} MB, which is "
            f"{(peak - baseline) / size:.2f} times the table ({size:,.0f} MB) plus the {baseline:,.0f} MB of the same "
            f"run with 100 rows; two checkpoints take {disk:,.0f} MB",
        ),
        (
            "A restore",
            "opens no vector file",
            f"{restored['sources_opened']} opens of it, where the first run made {first['sources_opened']}",
        ),
    ]


def _fine_tuned(scratch: Path, count: int, small: int) -> tuple[str, str, str]:
    # The small table is measured before and after the large ones, to cancel drift in the machine's speed.
    cases = ((small, 1), (count, 8), (count, 1), (small, 1))
    before, eight, one, after = (
        _train(scratch, _table(scratch, size, f"partitions={partitions}"), 50)["step_ms"] for size, partitions in cases
    )
    shutil.rmtree(scratch / "run")
    base = (before + after) / 2
    return (
        "The same table fine-tuned with Adam, also with `partitions=1`",
        f"works; a step costs at most 1.3 times that with {small:,} rows",
        f"{eight:.0f} ms in 8 partitions and {one:.0f} ms in 1: "
        f"{eight / base:.2f} and {one / base:.2f} times {base:.0f} ms",
    )
