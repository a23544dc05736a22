"""mode=compare: tests whether two runs differ on the same examples, and shows where they do."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from expframe.analysis.bootstrap import CONFIDENCE, RESAMPLES, SEED, Difference
from expframe.config.overrides import assignment
from expframe.core import UserError, say
from expframe.files.outputs import open_output
from expframe.report.analysis_text import aligned, format_tables
from expframe.runs import Job, check_output, resolve

_OWN_KEYS = ("mode", "input")


def run(job: Job) -> dict[str, Any]:
    first, second = _evaluations(job)
    from expframe.inference.comparison import compare_runs
    from expframe.inference.trained import describe_steps

    found, split = compare_runs(first, second), first.config.scored_split
    for name, side, steps in zip("AB", (first, second), found.steps, strict=True):
        say(f"{name}  {describe_steps(steps)} of {side.folder}")
    say(f"\nOn the same {found.examples:,} {split} examples, by a paired bootstrap of {RESAMPLES:,} resamples:")
    header = ["", "A", "B", "B - A", f"{CONFIDENCE:.0%} interval", "p-value", "better"]
    say("\n".join(aligned(header, [[name, *_cells(result)] for name, result in found.differences.items()])))
    for name, result in found.differences.items():
        if result.signature:
            say(f"  {name}  {result.signature}")
    runs = {
        name: {"run": str(side.folder), "steps": steps, "better_on": sorted((wins.indices + 1).tolist())}
        for name, side, steps, wins in zip("ab", (first, second), found.steps, found.wins, strict=True)
    }
    test = {"split": split, "examples": found.examples, "resamples": RESAMPLES, "seed": SEED, "confidence": CONFIDENCE}
    results = test | {"metrics": {name: asdict(result) for name, result in found.differences.items()}} | runs
    if output := job.raw_config.output:
        with open_output(output) as file:
            file.write(json.dumps(results).encode() + b"\n")
    if output != "-":  # There the JSON stays the last line.
        say(format_tables(wins.table for wins in found.wins))
    return results


def _evaluations(job: Job) -> Sequence[Job]:
    """For each run, the job that would score it with this command's other overrides."""
    config = job.raw_config
    if not isinstance(config.input, list) or len(config.input) != 2:
        raise UserError('mode=compare needs two runs, as in "input=[RUN_A,RUN_B]". mode=report ranks any number.')
    for key in {"run_dir", "experiment", "seed"} & {override.key for override in job.overrides}:
        raise UserError(f"{key} has no effect in mode=compare, where `input` names both runs.")
    commands = [[*job.arguments(_OWN_KEYS), "mode=evaluate", assignment("run_dir", path)] for path in config.input]
    jobs = list(map(resolve, commands))
    if len({side.raw_config.scored_split for side in jobs}) > 1:  # Only one has a test set.
        jobs = [resolve([*command, "split=dev"]) for command in commands]
    for side in jobs:
        side.folder.verify()
        check_output(side)
    return jobs


def _cells(result: Difference) -> list[str]:
    # The same decimal places throughout, so that the difference can be checked by eye.
    size = max(abs(result.a), abs(result.b))
    spec = ".2f" if size >= 10 else ".4f" if size >= 0.01 or not size else ".3g"
    low, high = result.interval
    scores = [f"{result.a:{spec}}", f"{result.b:{spec}}", f"{result.difference:+{spec}}"]
    return [*scores, f"{low:+{spec}} to {high:+{spec}}", f"{result.p_value:.3f}", result.better or "unclear"]
