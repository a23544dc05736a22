"""OpenNMT-tf's BLEU after a given time: `python -m benchmarks.peers.timed DATA SCRATCH`.

It trains the reference model with the label smoothing, clipping and peak rate of our own recipes. A short trial tells
how many steps fit in the time, so that the rate can fall to zero at the last.
"""

import argparse
from pathlib import Path

from benchmarks.peers.toolkits import OpenNMT

_REPORT_EVERY = 25
_TRIAL_STEPS = 125


class Annealed(OpenNMT):
    def _recipe(self, steps: int) -> dict[str, object]:
        return super()._recipe(steps) | {
            "label_smoothing": 0.1,
            "average_loss_in_time": True,
            "optimizer_params": {"global_clipnorm": 5.0},
            "decay_type": "CosineAnnealing",
            "decay_params": {"warmup_steps": 100, "max_step": steps},
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Multi30k's tokenised files, under their published names")
    parser.add_argument("scratch", type=Path, help="a folder for its environment")
    parser.add_argument("--minutes", type=float, default=30)
    options = parser.parse_args()

    peer = Annealed(options.data, options.scratch)
    trial = peer.train(_TRIAL_STEPS, _REPORT_EVERY)
    times = [at for at, _ in trial.found(peer.speed)]
    seconds_a_step = (times[-1] - times[0]) / (len(times) - 1) / _REPORT_EVERY
    steps = _TRIAL_STEPS + round((60 * options.minutes - trial.seconds) / seconds_a_step)
    print(f"Steps: {steps:,}", flush=True)
    figures = {"Minutes": peer.train(steps, _REPORT_EVERY).seconds / 60, **peer.decoding()}
    for title, value in figures.items():
        print(f"{title}: {value:.1f}")


main()
