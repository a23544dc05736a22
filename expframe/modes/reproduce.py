"""mode=reproduce: trains a run again, under the thread count and the oneDNN setting that it recorded."""

import os
import subprocess
import sys
from collections.abc import Mapping
from functools import partial

from expframe.config.cluster import ClusterConfig
from expframe.config.identity import COMMAND_KEYS, DATA_LOCATIONS, SOURCE_LOCATIONS, differences
from expframe.core import Interrupted, UserError, handling_signals, python_command, say
from expframe.core.devices import preferring_threads
from expframe.core.tensorflow import ONEDNN
from expframe.runs import Job, numerical_environment, stored_config

_VARIABLES = {"threads": "TF_NUM_INTRAOP_THREADS", "onednn": ONEDNN}
_FREE = (*COMMAND_KEYS, *DATA_LOCATIONS, *SOURCE_LOCATIONS, "data.test", "hooks", "logging", "name")
_PROGRAM = "import sys; from expframe.cli import main; sys.exit(main())"


def run(job: Job) -> None:
    _reject_other_settings(job)
    threads = job.folder.manifest().working_starts[0].get("threads")
    # A signal must unwind the stack, which removes the scratch folder.
    with handling_signals(job.stops.signals, partial(_interrupt_once, [])), preferring_threads(threads):
        if settings := _settings_to_restore(job):
            return _run_in_new_process(job, settings)
        from expframe.training.reproduction import reproduce

        return reproduce(job)


def _reject_other_settings(job: Job) -> None:
    config = job.raw_config
    if config.restart or config.cluster != ClusterConfig():
        key = "restart" if config.restart else "cluster"
        raise UserError(f"{key} has no effect in mode=reproduce, which trains in a scratch folder, in one process.")
    if changes := differences(stored_config(job.folder), job.stored, _FREE):
        raise UserError("\n  ".join([f"mode=reproduce trains {job.folder} as it was, so it cannot change:", *changes]))


def _settings_to_restore(job: Job) -> dict[str, str | None]:
    """The run's value of each variable that has another here, unless the user has set that."""
    chosen = {variable for variable in _VARIABLES.values() if variable in os.environ}
    if "tensorflow" in sys.modules and os.environ.get(ONEDNN) == "1":
        chosen.discard(ONEDNN)  # It is our own default, which the import of a user's class has set.
    start, now = job.folder.manifest().working_starts[0], numerical_environment()
    return {
        variable: None if start[key] is None else str(start[key])
        for key, variable in _VARIABLES.items()
        if start.get(key, now[key]) != now[key] and variable not in chosen
    }


def _run_in_new_process(job: Job, settings: Mapping[str, str | None]) -> None:
    """TensorFlow reads these variables only once."""
    shown = (f"{variable} unset" if value is None else f"{variable}={value}" for variable, value in settings.items())
    say(f"With the run's own settings: {', '.join(shown)}")
    environment = {name: value for name, value in {**os.environ, **settings}.items() if value is not None}
    # oneDNN is unset for a run whose program imported TensorFlow before expframe could set it.
    program = _PROGRAM if ONEDNN in environment else f"import tensorflow; {_PROGRAM}"
    with subprocess.Popen(python_command("-c", program, *job.arguments()), env=environment) as process:
        try:
            status = process.wait()
        finally:
            process.terminate()
    if status:
        error = UserError(f"{job.folder} is not reproduced, as it says above.")
        error.exit_status = status if status > 0 else error.exit_status
        raise error


def _interrupt_once(received: list[int], number: int) -> None:
    """A second signal would cut short the removal of the scratch folder."""
    received.append(number)
    if len(received) == 1:
        raise Interrupted(number)
