from collections import Counter
from typing import Any

from expframe.core.console import say, warn
from expframe.core.tensorflow import v1
from expframe.files.outputs import write_text
from expframe.hooks.base import Hook

# The first steps allocate memory and choose kernels.
_WARM_STEPS = 10
_OPS_SHOWN = 8


class Profile(Hook):
    """Traces one step, for Perfetto or chrome://tracing, and names the kinds of op that took longest."""

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._traced = min(self.step + _WARM_STEPS, self._training.last_step - 1)
        if self._training.is_complete:
            warn("train.profile has no step to trace. Raise train.steps.")

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs | None:
        if self.step != self._traced:
            return None
        return v1.train.SessionRunArgs([], options=v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE))

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self.step != self._traced + 1:
            return
        from tensorflow.python.client.timeline import Timeline

        statistics, path = run_values.run_metadata.step_stats, self.run_path / "profile" / f"step-{self.step}.json"
        write_text(path, Timeline(statistics).generate_chrome_trace_format(show_dataflow=False))
        micros = Counter[str]()
        for node in (node for device in statistics.dev_stats for node in device.node_stats):
            if kind := node.timeline_label.partition(" = ")[2].partition("(")[0]:
                micros[kind] += node.all_end_rel_micros
        longest = ", ".join(f"{kind} {time / 1000:.1f}" for kind, time in micros.most_common(_OPS_SHOWN))
        say(f"Traced step {self.step:,} into {path}\n  milliseconds, summed over threads: {longest}")
