"""The speed of all-MiniLM-L6-v2 in expframe and in transformers, and what the cache of frozen outputs saves.

make oracle
python -m benchmarks.huggingface FOLDER [--texts FILE] [--parts full lora vectors cache]

FOLDER holds TREC.train.all, as `label text` lines in Latin-1. Needs Linux.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.huggingface import parts
from benchmarks.huggingface.process import add_oracle_argument, start_rival, summary

_PARTS = ("full", "lora", "vectors", "cache")
_CLASSES = 6
_MOST_TEXTS = 3_000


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--texts", type=Path, help="a second corpus: UTF-8, with a text on each line")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side; the cache has half as many")
    add_oracle_argument(parser)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    corpora = read_corpora(arguments.folder, arguments.texts)
    rows = ["| Examples a second | Corpus | expframe | Against | Its speed | Ratio |", "|---|---|---|---|---|---|"]
    started = start_rival(arguments.oracle, Path(__file__).with_name("rival.py"), parts.MODEL)
    with started as rival, tempfile.TemporaryDirectory() as cache, redirect_stdout(sys.stderr):
        os.environ["EXPFRAME_CACHE"] = cache
        versions = rival("versions")
        for title, corpus, against, speeds in measure(rival, corpora, arguments.parts, arguments.rounds):
            ours, theirs = (summary(side, ",.0f") for side in zip(*speeds, strict=True))
            ratio = summary([one / other for one, other in speeds], ".2f")
            rows.append(f"| {title} | {corpus} | {ours} | {against} | {theirs} | {ratio} |")
    print(f"Medians and ranges, with batches of 32. The other side is {versions}.\n", *rows, sep="\n")


if __name__ == "__main__":
    main()
