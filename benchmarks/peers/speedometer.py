"""A hook that reports expframe's training speed as the other toolkits report theirs."""

import time

from expframe.hooks import Hook


class Speedometer(Hook):
    """Prints the target tokens per second over each `every` steps."""

    def __init__(self, every: int) -> None:
        self._every = every

    def after_create_session(self, session, coord):
        self._tokens, self._since = 0.0, time.perf_counter()

    def after_run(self, run_context, run_values):
        self._tokens += self._training.context.progress.count
        if self.step % self._every == 0:
            print(f"tokens per second: {self._tokens / (time.perf_counter() - self._since):.1f}")
            self._tokens, self._since = 0.0, time.perf_counter()
