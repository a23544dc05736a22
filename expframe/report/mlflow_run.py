"""Brings an MLflow run up to date with a run's folder.

The folder has all that MLflow is to know, so nothing is queued: each update sends what MLflow turns out to lack. That
covers a tracker that was down, steps that are trained again after a kill, and a run that is tracked only later.
"""

import getpass
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS
from expframe.config.overrides import key_of
from expframe.config.structure import TARGET
from expframe.config.tree import flatten, within
from expframe.core.redaction import is_credential, redact
from expframe.files.cache import cache_root
from expframe.files.digests import digest_of
from expframe.files.file_system import file_lock
from expframe.report.comparison import Comparison
from expframe.report.page import to_html
from expframe.runs import Manifest, RunFolder

RUN_TAG, SWEEP_TAG, PARENT_TAG = "expframe.run", "expframe.sweep", "mlflow.parentRunId"

# A run that is still `running` when its training has ended was killed.
_FINAL_STATUSES = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED", "running": "KILLED"}
_LONGEST_KEY, _LONGEST_VALUE = 250, 5000
# A shorter text would be found all over the report.
_SHORTEST_SECRET = 6


def tracker_entry(name: str) -> Path:
    """An empty file for a tracker's URI, or for a run's id. It is no kind of mode=cache, as it cannot be made again."""
    # A weak password could be guessed from its digest.
    return cache_root() / "trackers" / digest_of(redact(name))


def tracker_lock(name: str) -> AbstractContextManager[bool]:
    (entry := tracker_entry(name)).parent.mkdir(parents=True, exist_ok=True)
    return file_lock(entry.with_suffix(".lock"), wait=True)


def prepare_client(uri: str | None) -> None:
    """Imports MLflow, and has it make the tables of a new SQLite database. Cut short, that would ruin the database."""
    import mlflow

    if (uri := uri or mlflow.get_tracking_uri()).startswith("sqlite:"):
        with tracker_lock(uri), suppress(Exception):  # `MlflowRun` meets the same error, which is then reported.
            mlflow.MlflowClient(uri)


class MlflowRun:
    """The MLflow run of a folder, which is found by a tag or else made. After any error, make a new one of these."""

    def __init__(self, folder: RunFolder, uri: str | None) -> None:
        import mlflow

        self._folder, self._config, manifest = folder, folder.config(), folder.manifest()
        self._secrets = sorted(_secrets(self._config), key=len, reverse=True)
        self.uri = uri or mlflow.get_tracking_uri()
        # Jobs that start side by side would each make the database, the experiment and the sweep's run.
        with tracker_lock(self.uri):
            self._client = mlflow.MlflowClient(self.uri)
            self._experiment = self._find_experiment()
            self._parent = self._find_parent(manifest)
        run = self._find_or_create(RUN_TAG, digest_of(manifest.tracking["id"]), folder.path.resolve().name)
        self.id, self._status = run.info.run_id, run.info.status
        self._send_config(run.data.params, manifest)
        histories = (self._client.get_metric_history(self.id, key) for key in run.data.metrics)
        metrics = sorted((metric for history in histories for metric in history), key=lambda metric: metric.timestamp)
        self._sent = {(metric.key, metric.step): metric.value for metric in metrics}

    def update(self, has_ended: bool) -> None:
        manifest = self._folder.manifest()
        self._send_metrics(_history(self._folder) | (_results(manifest) if has_ended else {}))
        if has_ended:
            report = self._without_secrets(to_html(Comparison(self._folder.path)))
            try:
                self._client.log_text(self.id, report, "report.html")
            finally:  # Artifacts may go to another server, which may be down alone.
                self._end(_FINAL_STATUSES[manifest.status])
        elif self._status != "RUNNING":
            for run in filter(None, [self.id, self._parent]):
                self._client.update_run(run, status="RUNNING")
            self._status = "RUNNING"

    def _find_experiment(self) -> str:
        if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return chosen
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or self._config["name"]
        found = self._client.get_experiment_by_name(name)
        return found.experiment_id if found else self._client.create_experiment(name)

    def _find_parent(self, manifest: Manifest) -> str | None:
        """The run of the sweep. As with a run's folder, keys such as `train.steps` do not make it another sweep."""
        if not (sweep := manifest.tracking.get("sweep")):
            return None
        arguments = sorted(argument for argument in sweep if not within(key_of(argument), NEUTRAL_KEYS))
        identity = digest_of(str(self._folder.path.resolve().parent), arguments)
        parent = self._find_or_create(SWEEP_TAG, identity, f"sweep {' '.join(arguments)}")
        if parent.info.status != "RUNNING":
            self._client.update_run(parent.info.run_id, status="RUNNING")
        return parent.info.run_id

    def _find_or_create(self, tag: str, identity: str, name: str) -> Any:
        found = self._client.search_runs([self._experiment], f"tags.`{tag}` = '{identity}'", order_by=["start_time"])
        if found:
            return found[0]
        tags = {tag: identity}
        with suppress(KeyError, OSError):  # A container's user may have no name.
            tags["mlflow.user"] = getpass.getuser()
        return self._client.create_run(self._experiment, tags=tags, run_name=self._text(name)[:_LONGEST_KEY])

    def _send_config(self, sent: Mapping[str, str], manifest: Manifest) -> None:
        """MLflow's parameters cannot change, so the keys that a continued run may change become tags."""
        from mlflow.entities import Param, RunTag

        parameters, tags = {}, {"expframe.run_dir": str(self._folder.path.resolve()), PARENT_TAG: self._parent}
        tags["mlflow.source.git.commit"] = manifest.starts[-1].get("git_commit")
        tags = {key: value for key, value in tags.items() if value}
        for key, value in flatten(self._config).items():
            if within(key, (*NEUTRAL_KEYS, *DATA_LOCATIONS)):
                tags[_valid_key(key)] = value
            elif _valid_key(key) not in sent:
                parameters[_valid_key(key)] = value
        self._client.log_batch(
            self.id,
            params=[Param(key, self._text(value)) for key, value in parameters.items()],
            tags=[RunTag(key, self._text(value)) for key, value in tags.items()],
            synchronous=True,
        )

    def _send_metrics(self, metrics: Mapping[tuple[str, int], float]) -> None:
        from mlflow.entities import Metric

        def is_new(key: str, step: int, value: float) -> bool:
            # Only results can change without a step, as they do with another test set. By `repr`, NaN equals NaN.
            can_change = key.startswith(("test/", "best/"))
            return (key, step) not in self._sent or (can_change and repr(self._sent[key, step]) != repr(value))

        new, now = {place: value for place, value in metrics.items() if is_new(*place, value)}, int(time.time() * 1000)
        if new:
            batch = [Metric(key, value, now, step) for (key, step), value in new.items()]
            self._client.log_batch(self.id, batch, synchronous=True)
            self._sent |= new

    def _end(self, status: str) -> None:
        self._client.set_terminated(self.id, status)
        self._status = status
        running = f"tags.`{PARENT_TAG}` = '{self._parent}' and attributes.status = 'RUNNING'"
        if self._parent and not self._client.search_runs([self._experiment], running, max_results=1):
            self._client.set_terminated(self._parent)

    def _text(self, value: object) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        return self._without_secrets(redact(text))[:_LONGEST_VALUE]

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            # In any case, because a folder's name has it in lower case.
            text = re.sub(re.escape(secret), "REDACTED", text, flags=re.IGNORECASE)
        return text.encode(errors="backslashreplace").decode()


def _history(folder: RunFolder) -> dict[tuple[str, int], float]:
    """By MLflow's key and step."""
    return {
        (_valid_key(f"{line['split']}/{name}"), line["step"]): float(value)
        for line in folder.history.read()
        for name, value in line.items()
        if name not in ("step", "split")
    }


def _results(manifest: Manifest) -> dict[tuple[str, int], float]:
    """MLflow's table of runs shows each metric's last value, and runs are ranked by their best checkpoint."""
    if manifest.best_step is None:
        return {}
    best = {f"best/dev/{name}": value for name, value in manifest.metrics.get("dev", {}).items() if value is not None}
    best["best/step"] = manifest.best_step
    return {(_valid_key(key), manifest.step or 0): float(value) for key, value in best.items()}


def _valid_key(key: str) -> str:
    return re.sub(r"[^\w./ -]", "_", key)[:_LONGEST_KEY]


def _secrets(node: Any, is_users: bool = False) -> Iterator[str]:
    """The values of the settings of users' classes that are named as credentials are, such as `api_key`."""
    if isinstance(node, dict):
        is_users = is_users or not str(node.get(TARGET, "expframe.")).startswith("expframe.")
        for name, value in node.items():
            if is_users and is_credential(str(name)) and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
                yield value
            yield from _secrets(value, is_users)
