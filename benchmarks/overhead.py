"""What hooks and input add to a step of the reference model: `python -m benchmarks.overhead DATA`.

Each real step is followed by a bare run of the same op on the same batch, so that the machine's noise hits both alike.
"""

import sys
import tempfile
import time
from contextlib import ExitStack

from expframe.hooks import Hook
from expframe.runs.job import resolve
from expframe.training.trainer import Trainer

_STEPS = 120
_WARM_STEPS = 20


class BareStep(Hook):
    """Repeats each step without hooks or input, and times both."""

    def __init__(self) -> None:
        self.hooked = self.bare = self._since = 0.0

    def after_run(self, run_context, run_values):
        hooked, session = time.perf_counter() - self._since, run_context.session
        step = trainer.train_step
        feed = trainer.inputs.feed(self.step - 1, trainer.inputs.order.indices(self.step - 1))
        began = time.perf_counter()
        session.run(step.op, feed)
        self._since = time.perf_counter()
        if self.step > _WARM_STEPS:
            self.hooked, self.bare = self.hooked + hooked, self.bare + self._since - began

    def end(self, session):
        print(f"With hooks and input {self.hooked:.2f} s, bare {self.bare:.2f} s: {self.hooked / self.bare - 1:+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        settings = [f"data.root={sys.argv[1]}", "data.test=null", f"train.steps={_STEPS}", f"run_dir={folder}"]
        job = resolve(["+experiment=multi30k_reference", *settings, "hooks.bare._target_=__main__.BareStep"])
        trainer = Trainer(job, cleanup)
        trainer.run()
