"""Test accuracy on TREC's six question classes (Li and Roth 2002) with random, frozen and fine-tuned word vectors.

python benchmarks/trec.py FOLDER VECTORS

FOLDER holds TREC.train.all and TREC.test.all, as `label text` lines in Latin-1. A tenth of the training file is the dev
set, which chooses each run's checkpoint.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import expframe
from expframe.config.overrides import assignment

SEEDS = (0, 1, 2)
# Chosen on the dev set alone.
RECIPE = ("+experiment=classify_w2v", "data.encoding=latin-1", "data.fields.text.tokenizer=whitespace")


def variants(vectors: Path) -> dict[str, list[str]]:
    """The overrides for each way of using the vectors."""
    width = expframe.vectors.load(vectors, words=["the"]).matrix.shape[1]
    # The vocabulary includes every word of the file, so that words absent from the training data have vectors too.
    pretrained = [
        assignment("model.source_embedding.init.vectors", str(vectors)),
        "data.fields.text.vocab.from_vectors=all",
    ]
    return {
        "random": [f"model.source_embedding.dim={width}"],
        "frozen": [*pretrained, "model.source_embedding.freeze=true"],
        "fine-tuned": pretrained,
    }


def train(folder: Path, overrides: list[str]) -> dict[str, float]:
    """Trains one run, and returns its dev and test accuracy in per cent."""
    files = [assignment(f"data.{split}.path", str(folder / f"TREC.{split}.all")) for split in ("train", "test")]
    with tempfile.TemporaryDirectory() as runs, redirect_stdout(sys.stderr):
        run = expframe.train([*RECIPE, *files, *overrides, assignment("runs_root", runs)])
        return {split: 100 * run.metrics[split]["accuracy"] for split in ("dev", "test")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("vectors", type=Path)
    arguments = parser.parse_args()
    rows = ["| Vectors | Test accuracy, mean ± s.d. | By seed | Dev, mean | Seconds per run |", "|---|---|---|---|---|"]
    for name, overrides in variants(arguments.vectors).items():
        began = time.perf_counter()
        runs = [train(arguments.folder, [*overrides, f"seed={seed}"]) for seed in SEEDS]
        test, dev = ([run[split] for run in runs] for split in ("test", "dev"))
        rows.append(
            f"| {name} | {statistics.mean(test):.1f} ± {statistics.stdev(test):.1f} "
            f"| {', '.join(f'{accuracy:.1f}' for accuracy in test)} | {statistics.mean(dev):.1f} "
            f"| {(time.perf_counter() - began) / len(SEEDS):.0f} |"
        )
    print("\n".join(rows))


if __name__ == "__main__":
    main()
