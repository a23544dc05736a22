"""Compares the toolkits' speed on the reference model: `python -m benchmarks.peers DATA SCRATCH`. Needs Linux."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import harmonic_mean, median

from benchmarks.peers.process import watch
from benchmarks.peers.toolkits import Expframe, Joey, OpenNMT, Toolkit

_REPORT_EVERY = 50
# Forward and backward: 12.1 million in the output layer, and 8 in the rest.
_FLOP_PER_TOKEN = 20e6
_MATMUL_RATE = """
import timeit
from expframe.core.tensorflow import tf
matrix = tf.random.normal([2048, 2048])
print("FLOP/s:", 2 * 2048**3 / min(timeit.repeat(lambda: (matrix @ matrix).numpy(), number=1, repeat=20)))
"""


def measure(toolkit: Toolkit, steps: int) -> dict[str, float]:
    rate = watch([sys.executable, "-c", _MATMUL_RATE], toolkit.folder).numbers(r"FLOP/s: (\S+)")[0][1]
    first = toolkit.seconds_to_the_first_step()
    training = toolkit.train(steps, _REPORT_EVERY)
    # The first report includes the start-up, so it is left out.
    reports = training.numbers(toolkit.speed_pattern)
    tokens = harmonic_mean([speed for _, speed in reports[1:]])
    return {
        "Training, target tokens per second": tokens,
        "Training, steps per minute": 60 * _REPORT_EVERY * (len(reports) - 1) / (reports[-1][0] - reports[0][0]),
        "Matrix products just before, GFLOP/s": rate / 1e9,
        "Training's share of that, %": 100 * tokens * _FLOP_PER_TOKEN / rate,
        "Seconds to the first step": first,
        "Peak memory in training, MB": training.peak_mb,
    }


def main() -> None:
    kinds = {kind.name: kind for kind in (Expframe, OpenNMT, Joey)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Multi30k's tokenised files, under their published names")
    parser.add_argument("scratch", type=Path, help="a folder for the peers' environments, with 5 GB free")
    parser.add_argument("--steps", type=int, default=450, help=f"a multiple of {_REPORT_EVERY}, at least twice that")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=kinds, default=list(kinds))
    parser.add_argument("--no-decoding", action="store_true", help="measure training alone")
    options = parser.parse_args()

    toolkits = [kinds[name](options.data, options.scratch) for name in options.only]
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(options.rounds):
        for toolkit in toolkits:
            measured = measure(toolkit, options.steps) | ({} if options.no_decoding else toolkit.decoding())
            print(toolkit.name, measured, file=sys.stderr, flush=True)
            for title, value in measured.items():
                results[title][toolkit.name].append(value)
    print(f"| | {' | '.join(options.only)} |\n|{'---|' * (len(toolkits) + 1)}")
    for title, values in results.items():
        cells = (f"{value:,.0f}" if value >= 100 else f"{value:.1f}" for value in map(median, values.values()))
        print(f"| {title} | {' | '.join(cells)} |")


main()
