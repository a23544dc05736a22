"""-m: a job for each combination of values, or for each trial of an adaptive search."""

import signal
import traceback
from collections.abc import Sequence
from functools import partial

from expframe.config.overrides import expand, is_sweep, key_of, parse
from expframe.core.console import say, warn
from expframe.core.errors import Interrupted, UserError
from expframe.core.process import StopRequests, handling_signals
from expframe.runs.job import Job, command, resolve
from expframe.sweep.board import Board
from expframe.sweep.checks import check
from expframe.sweep.launcher import Launcher
from expframe.sweep.summary import summarise
from expframe.sweep.task import Task, is_finished


def sweep(arguments: Sequence[str]) -> bool:
    """Returns whether every job succeeded."""
    # Of two arguments for one key the later counts, as in a single command.
    arguments = list({key_of(argument): argument for argument in arguments}.values())
    fixed = parse([argument for argument in arguments if not is_sweep(argument)])
    launcher = Launcher(fixed)
    swept = launcher.swept([argument for argument in arguments if is_sweep(argument)], fixed)
    common = [override.text for override in fixed if not override.is_hydras]
    choices = expand(swept, ends=launcher.is_adaptive)
    if not choices:
        raise UserError(f"there is no job, as one of these has no value: {' '.join(swept)}.")
    if launcher.is_adaptive:
        # Trials are not known beforehand, so two corners of the search space stand for them.
        choices = choices[:: max(1, len(choices) - 1)]
    jobs = check([[*common, *choice] for choice in choices], distinct=not launcher.is_adaptive)

    board = Board.create(jobs[0].raw_config)
    waiting = [] if launcher.is_adaptive else _unfinished(board, choices, jobs)
    task = Task(common, board, launcher.threads_for(len(waiting)), launcher.requeues)
    signals: list[int] = []
    with handling_signals(StopRequests().signals, partial(_stop, board, signals)):
        try:
            if launcher.is_adaptive:
                launcher.search(task, swept, jobs[0].raw_config)
            elif waiting:
                launcher.launch(task, waiting, jobs[0].raw_config)
        except Exception as error:
            if not board.outcomes() and not board.flag.exists():
                board.remove()
                raise UserError(f"the jobs cannot be launched: {error}") from error
            if not board.flag.exists():
                warn(f"the launcher gave up:\n{traceback.format_exc(limit=0)}")

    outcomes, stopped_by = board.outcomes(), signals[0] if signals else board.stopped_by()
    board.remove()
    choices = [outcome.choice for outcome in outcomes] if launcher.is_adaptive else choices
    succeeded = summarise([(choice, partial(resolve, [*common, *choice])) for choice in choices], outcomes)
    if stopped_by:
        again = command("-m", *(it for it in arguments if key_of(it) != "restart"))
        old = " Jobs that never started still have their old runs." * jobs[0].raw_config.restart
        say(f"The sweep was stopped.{old} To continue:\n  {again}")
        raise Interrupted(stopped_by)
    return succeeded


def _unfinished(board: Board, choices: list[list[str]], jobs: list[Job]) -> list[list[str]]:
    waiting = []
    for choice, job in zip(choices, jobs, strict=True):
        if is_finished(job):
            board.note(choice, "finished")
        else:
            waiting.append(choice)
    skipped = len(jobs) - len(waiting)
    say(f"{len(jobs):,} jobs" + (f", of which {skipped:,} have finished and are skipped" if skipped else ""))
    return waiting


def _stop(board: Board, signals: list[int], number: int) -> None:
    """Lets jobs in other processes save. An exception here would make the launcher kill them."""
    if signals and number == signal.SIGINT:
        raise KeyboardInterrupt
    signals.append(number)
    board.stop(number)
