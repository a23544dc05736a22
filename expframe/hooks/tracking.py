"""`logging.mlflow`: decides which tracker may be contacted, and runs the process that sends to it."""

import json
import os
import subprocess
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from expframe.config.files import EXPERIMENT
from expframe.config.overrides import assignment
from expframe.config.tree import flatten, lookup
from expframe.core import UserError, python_command, shell_word, tell, v1, warn
from expframe.core.redaction import is_redacted, without_credentials
from expframe.report.mlflow_run import tracker_entry
from expframe.runs import CONFIG, Job, Manifest, RunFolder

KEY = "logging.mlflow"

SECONDS_AFTER_TRAINING = 15.0
"""How long the sender may go on for."""
_SECONDS_TO_START = 60.0


@dataclass(eq=False)
class TrackingHook(v1.train.SessionRunHook):
    """Starts the sender once the run's folder is ready to be read. It does nothing in a step, so it delays none."""

    job: Job
    manifest: Manifest
    sending: ExitStack = field(default_factory=ExitStack)
    """Closing it waits for the sender, so the run's final status must be on disk by then."""

    def __post_init__(self) -> None:
        self._setting = self.job.raw_config.logging.mlflow
        if self._setting and not find_spec("mlflow"):
            raise UserError(f"{KEY} needs MLflow. Install it with: pip install 'expframe[mlflow]', or add {KEY}=false")
        # Now, because a start rewrites the stored config.
        self._is_inherited = isinstance(self._setting, str) and self._comes_from_a_stored_config()

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        uri = self._setting if isinstance(self._setting, str) else None
        if self._setting and (uri is None or self._may_contact(uri)):
            earlier = self.manifest.tracking
            identity, sweep = earlier.get("id") or uuid.uuid4().hex, self.job.sweep or earlier.get("sweep", ())
            if earlier.get("store", store := _store_of(uri)) != store:
                warn(f"this run was sent to {earlier['store']}, and now goes to another MLflow run, in {store}.")
            self.manifest.record_tracking(id=identity, store=store, sweep=list(sweep), is_sent=False)
            self.job.folder.write_manifest(self.manifest)
            self.sending.enter_context(self._sender(uri))

    def _comes_from_a_stored_config(self) -> bool:
        typed = flatten({override.key: override.value for override in self.job.overrides})
        runs = [self.job.folder, *map(RunFolder, filter(None, [self.job.raw_config.fork_from]))]
        stored = (lookup(run.config(), KEY) for run in runs if (run.path / CONFIG).is_file())
        return KEY not in typed and EXPERIMENT not in typed and self._setting in stored

    def _may_contact(self, uri: str) -> bool:
        """A stored config may be a stranger's, and their server would get this user's MLflow credentials.

        So the cache notes each URI that the user has given, and a stored one must be among those.
        """
        note = tracker_entry(uri)
        if is_redacted(uri):
            warn(f"nothing is sent to MLflow, as a run keeps no secrets and {KEY} is {uri}. Add {KEY}=URI.")
            return False
        if self._is_inherited and not note.exists():
            warn(
                f"nothing is sent to MLflow, as {uri} comes from a stored config and you have not named it here. If it "
                f"is yours, add {shell_word(assignment(KEY, uri))}; if not, {KEY}=false."
            )
            return False
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
        return True

    @contextmanager
    def _sender(self, uri: str | None) -> Iterator[None]:
        process = subprocess.Popen(
            python_command("-m", "expframe.report.mlflow_sender"),
            env=sender_environment(uri),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for training.
        )
        assert process.stdin and process.stdout
        relay = threading.Thread(target=_relay, args=(process.stdout,), daemon=True)
        relay.start()
        # Not as arguments, which other users of the machine can see.
        orders = {"folder": str(self.job.folder.path.absolute()), "uri": uri, "seconds": SECONDS_AFTER_TRAINING}
        with suppress(OSError):  # It has died already, which its status will show.
            process.stdin.write(f"{json.dumps(orders)}\n".encode())
        try:
            yield
        finally:
            process.stdin.close()
            relay.join(_SECONDS_TO_START + SECONDS_AFTER_TRAINING)
            if relay.is_alive():
                process.kill()
            self._note_outcome(is_sent=process.wait() == 0)

    def _note_outcome(self, is_sent: bool) -> None:
        if not is_sent:
            again = self.job.command(without=["restart"])
            warn(f"MLflow has not taken all of this run. The run's folder has it, and this sends the rest:\n  {again}")
            return
        self.manifest.record_tracking(is_sent=True)
        with suppress(OSError):  # Training has met the full disk too, and says so.
            self.job.folder.write_manifest(self.manifest)


def sender_environment(uri: str | None) -> dict[str, str]:
    """This process's variables, with defaults for those of MLflow's that the user has not set."""
    # The sender tries again by itself, where MLflow would take minutes to give up.
    defaults = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
    # Either variable turns telemetry off, so the second would overrule a user who has allowed it with the first.
    if "MLFLOW_DISABLE_TELEMETRY" not in os.environ:
        defaults |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    if uri:  # MLflow takes a plain folder as its store only from those who say so, which naming one does.
        defaults["MLFLOW_ALLOW_FILE_STORE"] = "true"
    return defaults | dict(os.environ)


def _store_of(uri: str | None) -> str:
    """The tracker that a setting means here. MLflow's default, like a relative path, moves with the working folder."""
    named = uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    path = named.removeprefix("sqlite:///")
    return without_credentials(named) if "://" in path or path == "databricks" else str(Path(path).absolute())


def _relay(messages: IO[bytes]) -> None:
    """Through this process, whose standard error may be a notebook's, or lie behind a progress bar."""
    with messages:
        for line in messages:
            tell(line.decode(errors="replace").rstrip())
