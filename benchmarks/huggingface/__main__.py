"""The speed of all-MiniLM-L6-v2 in expframe and in transformers, and what the cache of frozen outputs saves.

make oracle
python -m benchmarks.huggingface FOLDER [--texts FILE] [--parts full lora vectors cache]

FOLDER holds TREC.train.all, as `label text` lines in Latin-1. Needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.huggingface import parts

_PARTS = ("full", "lora", "vectors", "cache")
_ORACLE = Path(__file__).parents[2] / ".venv-oracle" / "bin" / "python"
_CLASSES = 6
_MOST_TEXTS = 3_000


@contextmanager
def start_rival(python: Path) -> Iterator[parts.Rival]:
    """One process for the whole run, which sleeps between its turns."""
    command = [python, Path(__file__).with_name("rival.py"), parts.MODEL]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def call(method: str, **arguments: Any) -> Any:
            print(json.dumps([method, arguments]), file=child.stdin, flush=True)
            if not (reply := child.stdout.readline()):
                raise SystemExit(f"transformers failed in {method}.")
            return json.loads(reply)

        yield call


def read_corpora(trec: Path, other: Path | None) -> dict[str, parts.Corpus]:
    """The lines of the other file get arbitrary labels, which cost the same as real ones."""
    lines = (trec / "TREC.train.all").read_text("latin-1").strip().split("\n")
    corpora = {"TREC": [tuple(line.split(" ", 1)) for line in lines]}
    if other:
        texts = [line for line in other.read_text("utf-8").split("\n") if line.strip()][:_MOST_TEXTS]
        corpora[other.name] = [(f"class{number % _CLASSES}", text) for number, text in enumerate(texts)]
    return corpora


def measure(
    rival: parts.Rival, corpora: dict[str, parts.Corpus], chosen: Sequence[str], rounds: int
) -> Iterator[tuple[str, str, str, parts.Rounds]]:
    """What was measured, on which corpus, against what, and the speeds."""
    for name, corpus in corpora.items():
        if "full" in chosen:
            yield "Fine-tuning", name, "transformers", parts.training(rival, corpus, rounds, "full")
        if "lora" in chosen:
            yield "LoRA", name, "peft", parts.training(rival, corpus, rounds, "lora")
        if "vectors" in chosen:
            yield "Sentence vectors", name, "transformers", parts.vectors(rival, corpus, rounds)
    if "cache" in chosen:
        yield "A later epoch, frozen", "TREC", "no cache", parts.frozen_epochs(corpora["TREC"], (rounds + 1) // 2)


def summary(values: Sequence[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--texts", type=Path, help="a second corpus: UTF-8, with a text on each line")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side; the cache has half as many")
    python = os.environ.get("EXPFRAME_ORACLE") or _ORACLE
    parser.add_argument("--oracle", type=Path, default=python, help="a Python that has transformers and peft")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    if not arguments.oracle.exists():
        parser.error(f"there is no {arguments.oracle}. Run `make oracle`, or name another Python with --oracle.")
    corpora = read_corpora(arguments.folder, arguments.texts)
    rows = ["| Examples a second | Corpus | expframe | Against | Its speed | Ratio |", "|---|---|---|---|---|---|"]
    with start_rival(arguments.oracle) as rival, tempfile.TemporaryDirectory() as cache, redirect_stdout(sys.stderr):
        os.environ["EXPFRAME_CACHE"] = cache
        versions = rival("versions")
        for title, corpus, against, speeds in measure(rival, corpora, arguments.parts, arguments.rounds):
            ours, theirs = (summary(side, ",.0f") for side in zip(*speeds, strict=True))
            ratio = summary([one / other for one, other in speeds], ".2f")
            rows.append(f"| {title} | {corpus} | {ours} | {against} | {theirs} | {ratio} |")
    print(f"Medians and ranges, with batches of 32. The other side is {versions}.\n", *rows, sep="\n")


if __name__ == "__main__":
    main()
