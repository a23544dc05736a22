"""Finds the examples that a trained run is scored on, and sets its predictions beside their answers."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

from expframe.analysis.errors import find_errors
from expframe.analysis.predictions import Predictions
from expframe.analysis.tables import Analysis
from expframe.core import UserError, tell, warn
from expframe.data.checks import check_scored
from expframe.data.columns import Examples
from expframe.data.fields import declare_fields
from expframe.data.findings import report
from expframe.data.origins import Precedent
from expframe.data.reading import read_split
from expframe.data.running_text import running_text
from expframe.data.summary import describe_files, format_facts
from expframe.files.inputs import locate
from expframe.files.shards import find_shards
from expframe.inference.trained import TrainedModel
from expframe.runs import Job, stored_config
from expframe.runs.corpus import read_scored, reads_literally, without_doubts


def prediction_records(job: Job) -> list[dict[str, Any]]:
    """The inputs, answer, prediction and score of each example that a job of mode=evaluate would score."""
    job.folder.verify()
    examples = read_examples(job, describe=False)
    with TrainedModel(job.config, job.folder) as trained:
        trained.predictor.capacity.check_lengths(examples)
        return with_written_inputs(predict_split(trained, examples), job, examples).records()


def read_examples(job: Job, describe: bool = True) -> Examples:
    """The checked examples of the split that the job chooses. With `describe`, it says how their files were read."""
    data, split = job.config.data, job.config.scored_split
    examples, has_files = read_scored(job.folder, data, split), bool(data.files(split))
    if has_files:
        if describe:
            tell(format_facts(list(describe_files(examples))))
        _warn_if_changed(job, split, examples)
    report(check_scored(examples, split, job.folder.load_fields(data), has_files), data.allow)
    return examples


def require_predictions(trained: TrainedModel, head: str | None = None) -> str:
    """The head whose predictions can be set beside the answers."""
    if running_text(trained.model.fields):
        raise UserError(
            "a language model has no prediction to set beside each answer. mode=evaluate gives its perplexity, "
            "mode=score each line's log-probability, and mode=predict continues prompts."
        )
    return trained.predictor.heads.choose(head)


def predict_split(trained: TrainedModel, examples: Examples, head: str | None = None) -> Predictions:
    """The predictions of a head: by default, the one that predicts."""
    model, head = trained.model, require_predictions(trained, head)
    lists = trained.predictor.rank(trained.session, examples, head)
    predicted, scores = zip(*(ranked[0] for ranked in lists), strict=True)
    inputs = {name: model.fields[name].references(examples) for name in model.config.data.inputs}
    answer = model.answer_field(head)
    return Predictions(inputs, answer.references(examples), list(predicted), list(scores), answer.holds_classes)


def score_split(trained: TrainedModel, examples: Examples) -> tuple[dict[str, float], Predictions | None]:
    """The loss and metrics, and the predictions if the model makes any. Each example is decoded once."""
    predictor = trained.predictor
    if not predictor.predicts or running_text(trained.model.fields):
        return trained.evaluate(examples), None
    predictions = predict_split(trained, examples)
    known = {predictor.heads.choose(): list(predictions.predicted)}
    return predictor.evaluate(trained.session, examples, known=known), predictions


def analyse(trained: TrainedModel, predictions: Predictions, split: str, total: int | None = None) -> Analysis:
    """`total` is the size of the split, if the predictions are of a sample of it."""
    predictor, configs = trained.predictor, trained.model.config.metrics
    own = [name for name, head in predictor.metric_heads.items() if head == predictor.heads.choose()]
    tables = find_errors(predictions, {name: configs[name].create() for name in own})
    # Each is a float32.
    thresholds = {head: round(value, 6) for head, value in predictor.thresholds(trained.session).items()}
    return Analysis(split, trained.steps[-1], len(predictions), total or len(predictions), tables, thresholds)


def with_written_inputs(predictions: Predictions, job: Job, examples: Examples) -> Predictions:
    """With the inputs in the letter case of their file, so that users can find them there."""
    data, split = job.config.data, job.config.scored_split
    # What `ignore` drops can depend on the case.
    folded = [name for name in data.inputs if data.fields[name].lowercase and not data.fields[name].ignore]
    patterns = (data.files(split) or data.files("train")).values()
    files = (shard for pattern in patterns for shard in find_shards(pattern))
    # The examples must be read again for that, which a pipe does not allow.
    if not folded or data.reader or any(locate(file).is_fifo() for file in files):
        return predictions
    data = replace(data, fields=data.fields | {name: replace(data.fields[name], lowercase=False) for name in folded})
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # The first reading has said it all.
        if data.files(split):
            written = read_scored(job.folder, data, split)
        else:
            written = read_split(without_doubts(data), "train", Precedent(literal=reads_literally(job.folder)))
    fields, written = declare_fields(data), replace(written, rows=examples.rows)
    inputs = {**predictions.inputs, **{name: fields[name].references(written) for name in folded}}
    return replace(predictions, inputs=inputs)


def _warn_if_changed(job: Job, split: str, examples: Examples) -> None:
    then, now = stored_config(job.folder)["data"], job.stored["data"]
    # Whoever names other files expects other examples.
    has_same_files = (then[split], then["root"]) == (now[split], now["root"])
    if has_same_files and job.folder.manifest().data.get(split) not in (None, examples.digest()):
        warn(f"data.{split} has changed since the run was scored on it, so these scores are of other examples.")
