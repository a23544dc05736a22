"""A hook that measures the training that it is part of."""

import time
from statistics import median

from expframe.hooks import Hook

MEASUREMENTS: dict[str, float] = {}


class Probe(Hook):
    def after_create_session(self, session, coord):
        MEASUREMENTS["graph_mb"] = session.graph.as_graph_def().ByteSize() / 1e6
        self._seconds = []

    def before_run(self, run_context):
        self._began = time.perf_counter()

    def after_run(self, run_context, run_values):
        self._seconds.append(time.perf_counter() - self._began)
        MEASUREMENTS["step_ms"] = 1000 * median(self._seconds)
