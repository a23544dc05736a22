"""Hooks that only observe training: metrics.jsonl, TensorBoard and the progress bar, and the optional profiler."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from expframe.config.schema import LOSS
from expframe.core import console, tf, v1
from expframe.files.outputs import write_text
from expframe.hooks.context import TrainingContext
from expframe.hooks.start import StartHook

_SMOOTHING = 0.95
# The first steps allocate memory and choose kernels, so they are not worth tracing.
_WARM_UP_STEPS = 10
_OPS_SHOWN = 8


@dataclass(eq=False)
class LoggingHook(v1.train.SessionRunHook):
    """Logs the training loss, shows progress, and records the metrics that other hooks hand it."""

    context: TrainingContext
    start: StartHook
    cleanup: ExitStack
    _tensorboard: v1.summary.FileWriter | None = None

    def record(self, split: str, metrics: Mapping[str, float]) -> None:
        """Adds metrics of the current step to metrics.jsonl and to TensorBoard."""
        step = self.context.progress.step
        self.context.folder.history.append(step, split, metrics)
        if self._tensorboard:
            values = [v1.Summary.Value(tag=f"{split}/{name}", simple_value=value) for name, value in metrics.items()]
            self._tensorboard.add_summary(v1.Summary(value=values), step)

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        context = self.context
        if context.config.logging.tensorboard:
            # It outlives `end`, because the last evaluation and the test scores come after that.
            self._tensorboard = self.cleanup.enter_context(self._tensorboard_writer())
        # The running sum is saved with each checkpoint, so that a stop within an interval does not change its mean.
        self._loss_log = self.start.state.hooks.setdefault("loss_log", {})
        # A kill may have left the loss in run.json behind the checkpoint, or ahead of it.
        context.manifest.record_metrics("train", self._loss_log.get("latest"))
        self._display = self.cleanup.enter_context(ExitStack())
        self._report = self._display.enter_context(console.progress("Training", context.last_step))
        self._report(context.progress.step)
        self._recent_loss = self._recent_seconds = self._recent_steps = 0.0
        self._time = time.monotonic()

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._log_loss()
        self._show_progress()

    def end(self, session: v1.Session) -> None:
        self._display.close()

    @contextmanager
    def _tensorboard_writer(self) -> Iterator[v1.summary.FileWriter]:
        writer = v1.summary.FileWriter(str(self.context.folder.tensorboard), flush_secs=10)
        try:
            # Tells TensorBoard to discard what a killed process wrote beyond the restored step.
            writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), self.start.step + 1)
            yield writer
        finally:
            with suppress(tf.errors.OpError):  # On a full disk this would hide a clearer error.
                writer.close()

    def _log_loss(self) -> None:
        progress, log = self.context.progress, self._loss_log
        log.update(total=log.get("total", 0.0) + progress.loss, steps=log.get("steps", 0) + 1)
        if progress.step % self.context.config.logging.every == 0:
            log["latest"] = metrics = {LOSS: log.pop("total") / log.pop("steps"), "lr": progress.learning_rate}
            self.context.manifest.record_metrics("train", metrics)
            self.record("train", metrics)

    def _show_progress(self) -> None:
        """The loss and the speed are exponential moving averages."""
        step, before, self._time = self.context.progress.step, self._time, time.monotonic()
        self._recent_loss = _SMOOTHING * self._recent_loss + self.context.progress.loss
        self._recent_seconds = _SMOOTHING * self._recent_seconds + self._time - before
        self._recent_steps = _SMOOTHING * self._recent_steps + 1
        loss, speed = self._recent_loss / self._recent_steps, self._recent_steps / max(self._recent_seconds, 1e-9)
        self._report(step, f"step {step:,}/{self.context.last_step:,}  loss {loss:.3f}  {speed:.1f} steps/s")


@dataclass(eq=False)
class ProfilerHook(v1.train.SessionRunHook):
    """Traces one step, for Perfetto or chrome://tracing, and names the kinds of op that took longest."""

    context: TrainingContext
    start: StartHook

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        step, last_step = self.start.step, self.context.last_step
        self._traced_step = min(step + _WARM_UP_STEPS + 1, last_step)
        if step >= last_step or self.start.state.steering.get("stopped_early"):
            console.warn("train.profile has no step to trace. Raise train.steps.")

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs | None:
        if self.context.progress.step + 1 != self._traced_step:
            return None
        return v1.train.SessionRunArgs([], options=v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE))

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if (step := self.context.progress.step) != self._traced_step:
            return
        from tensorflow.python.client.timeline import Timeline

        statistics, path = run_values.run_metadata.step_stats, self.context.folder.profile / f"step-{step}.json"
        write_text(path, Timeline(statistics).generate_chrome_trace_format(show_dataflow=False))
        microseconds = Counter[str]()
        for node in (node for device in statistics.dev_stats for node in device.node_stats):
            if kind := node.timeline_label.partition(" = ")[2].partition("(")[0]:
                microseconds[kind] += node.all_end_rel_micros
        longest = ", ".join(f"{kind} {total / 1000:.1f}" for kind, total in microseconds.most_common(_OPS_SHOWN))
        console.say(f"Traced step {step:,} into {path}\n  milliseconds, summed over threads: {longest}")
