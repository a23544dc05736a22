"""The process that keeps MLflow up to date while a run trains. `hooks.tracking` starts it.

In a process of its own, no failure of MLflow's client reaches training, a call that hangs can be given up, and a
training that is killed is still reported. It reads its orders from the first line of standard input, and takes the end
of that input for the end of training. Each line that it prints is for the user. Status 0 says that all was sent.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from textwrap import shorten
from typing import NoReturn

from expframe.core import StopRequests
from expframe.core.redaction import redact
from expframe.report.mlflow_run import MlflowRun, prepare_client, tracker_lock
from expframe.runs import RunFolder

_SECONDS_BETWEEN_UPDATES = 5.0
_LARGEST_SHARE_OF_A_CORE = 0.05
_LONGEST_REASON = 400


def follow(folder: RunFolder, uri: str | None, ended: threading.Event, tell: Callable[[str], None]) -> bool:
    """Sends what is new every few seconds, and once more after training has `ended`. True if that last one worked."""
    identity, run, was_working = folder.manifest().tracking["id"], None, None
    # The sender of a training that was killed a moment ago may still be at work.
    with tracker_lock(identity):
        # After a kill, restart=true may put another run in this folder.
        while folder.manifest().tracking.get("id") == identity:
            has_ended, before = ended.is_set(), time.process_time()
            try:
                run = run or MlflowRun(folder, uri)
                run.update(has_ended)
            except Exception as error:  # Each of MLflow's stores and plugins has errors of its own.
                if was_working is not False:
                    reason = shorten(redact(str(error)), _LONGEST_REASON) or type(error).__name__
                    tell(f"warning: MLflow cannot be updated, and training goes on without it: {reason}")
                run, was_working = None, False
            else:
                if not was_working:
                    tell(f"Logging to MLflow at {run.uri}, as run {run.id}")
                was_working = True
            if has_ended:
                return was_working
            # Reading a very long history takes time, which is taken from training.
            ended.wait(max(_SECONDS_BETWEEN_UPDATES, (time.process_time() - before) / _LARGEST_SHARE_OF_A_CORE))
    return False


def main() -> NoReturn:
    # A scheduler signals all of a job's processes, and this one has yet to report how training ends.
    for number in StopRequests().signals:
        signal.signal(number, signal.SIG_IGN)
    orders, ended, output = json.loads(sys.stdin.readline()), threading.Event(), sys.stdout.fileno()

    def tell(message: str) -> None:
        with suppress(OSError):  # Training was killed, and nobody listens.
            os.write(output, f"{message}\n".encode(errors="backslashreplace"))

    def await_end() -> None:
        sys.stdin.read()
        ended.set()
        time.sleep(orders["seconds"])
        os._exit(1)

    with redirect_stdout(sys.stderr):  # MLflow prints links.
        try:
            prepare_client(orders["uri"])  # Before the time limit, because a slow start is not a tracker that hangs.
            threading.Thread(target=await_end, daemon=True).start()
            is_sent = follow(RunFolder(orders["folder"]), orders["uri"], ended, tell)
        except Exception as error:
            tell(f"warning: nothing is sent to MLflow: {shorten(repr(error), _LONGEST_REASON)}")
            is_sent = False
    os._exit(0 if is_sent else 1)  # MLflow's own threads might never end.


if __name__ == "__main__":
    main()
