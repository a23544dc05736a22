"""mode=evaluate: scores a run on its dev or test set, shows where it goes wrong, and can write every prediction."""

import json
from pathlib import Path

from expframe.core import UserError, format_metrics, say
from expframe.files.outputs import open_output
from expframe.inference.scoring import analyse, read_examples, require_predictions, score_split, with_written_inputs
from expframe.inference.trained import TrainedModel, describe_steps
from expframe.report.analysis_text import format_tables, format_thresholds
from expframe.report.spreadsheet import SEPARATORS, write_predictions
from expframe.runs import Job


def run(job: Job) -> dict[str, float]:
    config, split = job.config, job.config.scored_split
    if config.predictions and Path(config.predictions).suffix.lower() not in SEPARATORS:
        raise UserError(f"predictions: {config.predictions} must end in .csv or .tsv.")
    examples = read_examples(job)
    with TrainedModel(config, job.folder) as trained:
        if config.predictions:
            require_predictions(trained)
        trained.predictor.check(examples, trained=True)
        (metrics, predictions), signatures = score_split(trained, examples), trained.predictor.signatures(examples)
        analysis = predictions and analyse(trained, predictions, split)
    steps = trained.steps
    runs = " + ".join(f"{describe_steps(own)} of {run}" for run, own in [(job.folder, steps), *trained.others])
    say(f"{runs} on {len(examples):,} examples  {split} {format_metrics(metrics)}")
    for head in trained.predictor.ensemble.averaged_losses:
        say(f"  loss  of model.{head} is the mean of the runs' own losses, and not the loss of their mean")
    for name, signature in signatures.items():
        say(f"  {name}  {signature}")
    thresholds = analysis.thresholds if analysis else {}
    for line in format_thresholds(thresholds):
        say(line)
    # The files come before the tables, whose reader may close the pipe, as `head` does.
    if predictions and config.predictions:
        write_predictions(with_written_inputs(predictions, job, examples), config.predictions)
        say(f"Wrote {len(predictions):,} predictions to {config.predictions}")
    if config.output:
        weights = {"step": steps[-1]} | ({"averaged_steps": steps} if len(steps) > 1 else {})
        members = [{"run": str(run), "steps": own} for run, own in trained.others]
        chosen = {f"{head}.threshold": threshold for head, threshold in thresholds.items()}
        with open_output(config.output) as file:
            results = weights | ({"ensemble": members} if members else {}) | {"split": split, **metrics, **chosen}
            file.write(json.dumps(results).encode() + b"\n")
    # With output=-, the JSON stays the last line.
    if analysis and analysis.tables and config.output != "-":
        say(format_tables(analysis.tables))
    return metrics
