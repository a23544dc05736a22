"""The speed of t5-small in expframe, transformers and CTranslate2: beam search, and training.

make oracle
python -m benchmarks.generation FOLDER [--parts search training]

FOLDER holds Multi30k's raw train, val and test_2016_flickr files, as NAME.en.gz and NAME.de.gz. Needs Linux.
"""

import argparse
import gzip
import math
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import sacrebleu

import expframe
from benchmarks.huggingface.parts import AfterStep, Rival
from benchmarks.huggingface.process import add_oracle_argument, start_rival, summary
from expframe.config.overrides import assignment
from expframe.runs.job import resolve
from expframe.training.trainer import Trainer

MODEL = "google-t5/t5-small"
PREFIX = "translate English to German: "

_PARTS = ("search", "training")
_BEAM_SIZE = 4
_BATCH_SIZE = 64
_STEPS_A_ROUND = 4


def read_lines(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().rstrip("\n").split("\n")


@contextmanager
def _experiment(folder: Path, *overrides: str) -> Iterator[list[str]]:
    """The arguments of a new run of seq2seq_hf, with a dev set so small that it costs no time."""
    with tempfile.TemporaryDirectory() as scratch:
        files = {"data.train.source": folder / "train.en.gz", "data.train.target": folder / "train.de.gz"}
        settings = {"model.translator.path": f"hf:{MODEL}", "data.fields.source.prefix": PREFIX, "run_dir": scratch}
        given = (assignment(key, str(value)) for key, value in (files | settings).items())
        yield ["+experiment=seq2seq_hf", *given, "data.dev_size=4", *overrides]


def search(rival: Rival, folder: Path, rounds: int) -> list[str]:
    """The sides take turns, each translating a part of the test set, until all of it is done."""
    sources, references = (read_lines(folder / f"test_2016_flickr.{language}.gz") for language in ("en", "de"))
    with _experiment(folder, "train.steps=0") as arguments:
        settings = [f"decode.beam_size={_BEAM_SIZE}", f"decode.batch_size={_BATCH_SIZE}"]
        run = expframe.load(expframe.train(arguments).path, settings)
        run.predict(sources[:1])  # Loads the model.

    def ours(texts: list[str]) -> tuple[float, list[str]]:
        began, found = time.perf_counter(), run.predict(texts)
        return time.perf_counter() - began, found

    def theirs(method: str) -> Any:
        sizes = {"batch_size": _BATCH_SIZE, "beam_size": _BEAM_SIZE}
        return lambda texts: rival(method, texts=[PREFIX + text for text in texts], **sizes)

    rival("load")
    ctranslate2 = f"CTranslate2 {rival('load_ctranslate2')}, float32"
    sides = {"expframe": ours, "transformers": theirs("generate"), ctranslate2: theirs("translate")}
    for translate in sides.values():
        translate(sources[:8])
    seconds, answers = defaultdict(list), defaultdict(dict)
    # Each part has texts of like lengths, so that batches are as even as if the whole set had been sorted.
    order, size = sorted(range(len(sources)), key=lambda row: len(sources[row])), math.ceil(len(sources) / rounds)
    for rows in (order[start : start + size] for start in range(0, len(order), size)):
        for side, translate in sides.items():
            taken, found = translate([sources[row] for row in rows])
            seconds[side].append(taken)
            answers[side].update(zip(rows, found, strict=True))
    table = ["| Beam 4 | Sentences a second | expframe is faster by | In each turn | BLEU |", "|---|---|---|---|---|"]
    for side, times in seconds.items():
        ratios = summary([other / own for own, other in zip(seconds["expframe"], times, strict=True)], ".2f")
        bleu = sacrebleu.corpus_bleu([text for _, text in sorted(answers[side].items())], [references]).score
        speed, ratio = len(sources) / sum(times), sum(times) / sum(seconds["expframe"])
        table.append(f"| {side} | {speed:.1f} | {ratio:.2f} | {ratios} | {bleu:.2f} |")
    return table


def training(rival: Rival, folder: Path, rounds: int) -> list[str]:
    """The trainer takes a few steps, with its input and hooks; then transformers gets the same batches."""
    table = ["| Training, sentences a second | expframe | transformers | Ratio |", "|---|---|---|---|"]
    for dropout in (0.0, 0.1):
        speeds = _training_speeds(rival, folder, rounds, dropout)
        ours, theirs = (summary(side, ".1f") for side in zip(*speeds, strict=True))
        table.append(f"| Dropout {dropout:g} | {ours} | {theirs} | {summary([a / b for a, b in speeds], '.2f')} |")
    return table


def _training_speeds(rival: Rival, folder: Path, rounds: int, dropout: float) -> list[tuple[float, float]]:
    speeds, batches, began = [], [], time.perf_counter()

    def after_step(step: int, context: Any) -> None:
        nonlocal began
        feed, texts = context.original_args.feed_dict, map(trainer.model.inputs.get, ("source", "target"))
        batches.append([feed[tensor].tolist() for text in texts for tensor in (text.values, text.lengths)])
        if len(batches) < (_STEPS_A_ROUND if speeds else 1):
            return
        ours, examples = time.perf_counter() - began, sum(len(batch[0]) for batch in batches)
        theirs = rival("train", batches=batches, clip_norm=trainer.model.config.optimizer.clip_norm)
        speeds.append((examples / ours, examples / theirs))
        batches.clear()
        if len(speeds) > rounds:
            context.request_stop()
        began = time.perf_counter()

    settings = [f"model.translator.dropout={dropout}", f"hooks.timing._target_={AfterStep.__module__}.AfterStep"]
    with _experiment(folder, *settings) as arguments, ExitStack() as cleanup:
        trainer, AfterStep.listener = Trainer(resolve(arguments), cleanup), after_step
        ours = sum(math.prod(variable.spec.shape) for variable in trainer.model.variables.values())
        if ours != (theirs := rival("load", dropout_rate=dropout)):
            raise SystemExit(f"expframe trains {ours:,} numbers and transformers {theirs:,}.")
        trainer.run()
    return speeds[1:]  # The first round warms up.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", default=4, help="turns for each side")
    add_oracle_argument(parser)
    arguments = parser.parse_args()
    script, parts = Path(__file__).with_name("rival.py"), {"search": search, "training": training}
    with start_rival(arguments.oracle, script, MODEL) as rival, redirect_stdout(sys.stderr):
        versions = rival("versions")
        tables = ["\n".join(parts[name](rival, arguments.folder, arguments.rounds)) for name in arguments.parts]
    print(f"Medians and ranges are of the turns. The other side is {versions}.", *tables, sep="\n\n")


if __name__ == "__main__":
    main()
