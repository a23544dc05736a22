"""Alternates expframe and its peers on the reference model: `python -m benchmarks.peers DATA SCRATCH`. Needs Linux."""

import argparse
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import harmonic_mean, median

from sacrebleu import BLEU

from benchmarks.peers.process import watch
from benchmarks.peers.toolkits import Expframe, Joey, OpenNMT, Toolkit

_TEST = "test_2016_flickr.lc.norm.tok"
_REPORT_EVERY = 50
# Forward and backward: 12.1 million in the output layer, and 8 in the rest.
_FLOP_A_TOKEN = 20e6
_PRODUCTS = """
import timeit
from expframe.core.tensorflow import tf
matrix = tf.random.normal([2048, 2048])
print("flop a second:", 2 * 2048**3 / min(timeit.repeat(lambda: (matrix @ matrix).numpy(), number=1, repeat=20)))
"""


def measure(toolkit: Toolkit, steps: int) -> dict[str, float]:
    folder = toolkit.folder
    first = toolkit.seconds_to_the_first_step()
    training = toolkit.train(steps, _REPORT_EVERY)
    # The first report has the start-up in it.
    reports = training.found(toolkit.speed)
    (folder / "one.en").write_text("a man .\n")
    start_up = toolkit.translate(folder / "one.en", folder / "output.de").seconds
    seconds = toolkit.translate(folder / f"{_TEST}.en", folder / "output.de").seconds - start_up
    outputs, references = ((folder / name).read_text("utf-8").splitlines() for name in ("output.de", f"{_TEST}.de"))
    return {
        "Training, target tokens a second": harmonic_mean([speed for _, speed in reports[1:]]),
        "Training, steps a minute": 60 * _REPORT_EVERY * (len(reports) - 1) / (reports[-1][0] - reports[0][0]),
        "Beam 5, sentences a second": len(outputs) / seconds,
        "Seconds to the first step": first,
        "Peak memory in training, MB": training.peak_mb,
        f"test2016 BLEU after {steps:,} steps": BLEU(tokenize="none", force=True)
        .corpus_score(outputs, [references])
        .score,
        "Words in a translation": sum(len(line.split()) for line in outputs) / len(outputs),
    }


def main() -> None:
    kinds = {kind.name: kind for kind in (Expframe, OpenNMT, Joey)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Multi30k's tokenised files, under their published names")
    parser.add_argument("scratch", type=Path, help="a folder for the peers' environments, with 5 GB free")
    parser.add_argument("--steps", type=int, default=450, help=f"a multiple of {_REPORT_EVERY}, at least twice that")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=kinds, default=list(kinds))
    options = parser.parse_args()

    toolkits = []
    for name in options.only:
        (folder := options.scratch.resolve() / name).mkdir(parents=True, exist_ok=True)
        for file in options.data.glob("*.lc.norm.tok.*"):
            shutil.copyfile(file, folder / file.name)
        toolkits.append(kinds[name](folder))
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(options.rounds):
        for toolkit in toolkits:
            rate = watch([sys.executable, "-c", _PRODUCTS], toolkit.folder).found(r"flop a second: (\S+)")[0][1]
            measured = measure(toolkit, options.steps)
            share = 100 * measured["Training, target tokens a second"] * _FLOP_A_TOKEN / rate
            measured |= {"Matrix products just before, GFLOP/s": rate / 1e9, "Training's share of that, %": share}
            print(toolkit.name, measured, file=sys.stderr, flush=True)
            for title, value in measured.items():
                figures[title][toolkit.name].append(value)
    print(f"| | {' | '.join(options.only)} |\n|{'---|' * (len(toolkits) + 1)}")
    for title, values in figures.items():
        cells = (f"{it:,.0f}" if it >= 100 else f"{it:.1f}" for it in map(median, values.values()))
        print(f"| {title} | {' | '.join(cells)} |")


main()
