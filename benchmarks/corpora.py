"""Measures preparing parallel text, and prints a Markdown table: `python -m benchmarks.corpora SCRATCH`."""

import argparse
import shutil
from pathlib import Path

import numpy as np

from benchmarks.harness import measure
from expframe.files.outputs import replacing

_WORDS = 500_000
_ROWS_AT_ONCE = 20_000

_SETUP = """
import os, time
import numpy as np
from expframe.config.data import DataConfig, FieldConfig
from expframe.data.batches import BatchEncoder, BatchOrder
from expframe.data.checks import check_corpus
from expframe.data.corpus import Corpus
from expframe.data.fields import build_fields
from expframe.data.summary import describe_corpus
from expframe.data.vocabulary import Vocabulary

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
configs = {"source": FieldConfig(), "target": FieldConfig(answer=True)}
data = DataConfig(configs, train={name: os.environ[name.upper()] for name in configs})
start()
began = time.process_time()
corpus = Corpus.read(data)
corpus.digests()
"""
# All that a first run does with its data before its first step.
_PREPARE = """
fields = build_fields(data, lambda field: field.fit_vocabulary(corpus.counts(field.name)), lambda field: field)
BatchEncoder(corpus.train, fields)
unchecked = time.process_time()
list(check_corpus(corpus, fields)), list(describe_corpus(corpus, fields))
result["checks"] = time.process_time() - unchecked
result["cpu"] = time.process_time() - began
for name in configs:
    with open(os.environ[name.upper()] + ".vocab", "w") as file:
        file.write("\\n".join(fields[name].vocabulary.tokens))
"""
# A restore reads its vocabularies from the run, and then encodes the last batch of the tenth epoch.
_RESTORE = """
from expframe.data.vocabulary import SPECIALS
def read_vocabulary(field):
    with open(os.environ[field.name.upper()] + ".vocab") as file:
        return Vocabulary(field.name, file.read().split("\\n"), SPECIALS)
fields = build_fields(data, read_vocabulary, lambda field: field)
order = BatchOrder(corpus.train, 64, seed=0)
BatchEncoder(corpus.train, fields).batch(order.indices(10 * order.steps_per_epoch - 1))
list(check_corpus(corpus, fields))
result["cpu"] = time.process_time() - began
"""


def _corpus_file(path: Path, rows: int, seed: int) -> Path:
    """Writes sentences of 5 to 35 Zipf-distributed words and a full stop, unless the file exists."""
    if path.exists():
        return path
    random = np.random.default_rng(seed)
    letters = bytes.maketrans(b"0123456789", b"etaoinshrd")
    words = np.array([(b"w%d" % rank).translate(letters) for rank in range(_WORDS)])
    with replacing(path) as file:
        for first in range(0, rows, _ROWS_AT_ONCE):
            ends = np.cumsum(random.integers(5, 36, min(_ROWS_AT_ONCE, rows - first)))
            chosen = words[(_WORDS ** random.random(ends[-1])).astype(int) - 1]
            after = np.full(len(chosen), b" ", "S2")
            after[ends - 1] = b".\n"
            # NumPy pads the shorter strings with zero bytes.
            parts = [part.view(np.uint8).reshape(len(chosen), -1) for part in (chosen, after)]
            file.write(np.hstack(parts).tobytes().replace(b"\0", b""))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder for the generated files, with 3 GB free")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of pairs")
    options = parser.parse_args()
    scratch = options.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)

    print("| Pairs | Work | Seconds | CPU seconds | Of those, checks | Peak MB |\n|---|---|---|---|---|---|")
    for pairs in (round(count * options.scale) for count in (290_000, 5_000_000)):
        cache = scratch / "corpora-cache"
        shutil.rmtree(cache, ignore_errors=True)
        env = {"EXPFRAME_CACHE": str(cache)}
        for seed, name in enumerate(("source", "target")):
            env[name.upper()] = str(_corpus_file(scratch / f"corpus-{pairs}.{name}", pairs, seed))
        for work, code in (("prepare, first", _PREPARE), ("prepare, cached", _PREPARE), ("restore", _RESTORE)):
            result = measure(_SETUP + code, env)
            cells = f"{result['seconds']:.1f} | {result['cpu']:.1f} | {result.get('checks', 0):.2f}"
            print(f"| {pairs:,} | {work} | {cells} | {result['peak_mb']:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
