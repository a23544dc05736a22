"""Compares BLEU after training OpenNMT-tf for a given time, and expframe for the same number of steps.

python -m benchmarks.peers.timed DATA SCRATCH

Both train the reference model with the label smoothing, gradient clipping and peak learning rate of expframe's
experiments. A short trial measures how many steps fit in the time, so that the learning rate's decay ends with them.
"""

import argparse
from pathlib import Path

from benchmarks.peers.toolkits import Expframe, OpenNMT, Toolkit

_REPORT_EVERY = 25
_TRIAL_STEPS = 125
_WARM_UP = 100
_SMOOTHING = 0.1


class AnnealedOpenNMT(OpenNMT):
    def _optimization(self, steps: int) -> dict[str, object]:
        return super()._optimization(steps) | {
            "label_smoothing": _SMOOTHING,
            "average_loss_in_time": True,
            "optimizer_params": {"global_clipnorm": 5.0},
            "decay_type": "CosineAnnealing",
            "decay_params": {"warmup_steps": _WARM_UP, "max_step": steps},
        }


class AnnealedExpframe(Expframe):
    def _train_command(self, steps: int, report_every: int) -> list[object]:
        return [
            *super()._train_command(steps, report_every),
            f"model.decoder.label_smoothing={_SMOOTHING}",
            f"optimizer.schedule={{warmup_steps: {_WARM_UP}, decay: cosine, horizon: {steps}}}",
        ]


def _steps_in(minutes: float, toolkit: Toolkit) -> int:
    trial = toolkit.train(_TRIAL_STEPS, _REPORT_EVERY)
    times = [at for at, _ in trial.numbers(toolkit.speed_pattern)]
    seconds_per_step = (times[-1] - times[0]) / (len(times) - 1) / _REPORT_EVERY
    return _TRIAL_STEPS + round((60 * minutes - trial.seconds) / seconds_per_step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Multi30k's tokenised files, under their published names")
    parser.add_argument("scratch", type=Path, help="a folder for the peer's environment")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--steps", type=int, help="in place of --minutes")
    options = parser.parse_args()

    peer = AnnealedOpenNMT(options.data, options.scratch)
    steps = options.steps or _steps_in(options.minutes, peer)
    print(f"Steps: {steps:,}", flush=True)
    toolkits = peer, AnnealedExpframe(options.data, options.scratch)
    for toolkit in toolkits:
        print(f"{toolkit.name}: Minutes: {toolkit.train(steps, _REPORT_EVERY).seconds / 60:.1f}", flush=True)
    # One right after the other, because the machine's speed drifts.
    for toolkit in toolkits:
        for title, value in toolkit.decoding().items():
            print(f"{toolkit.name}: {title}: {value:.1f}", flush=True)


if __name__ == "__main__":
    main()
