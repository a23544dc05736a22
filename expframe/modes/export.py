"""mode=export: a run's model or one of its tables, in a form that other programs read."""

from pathlib import Path

from expframe.core.console import say
from expframe.core.errors import UserError
from expframe.inference import export as export_model
from expframe.inference.tables import table_of
from expframe.runs.choice import describe_steps
from expframe.runs.job import Job


def run(job: Job) -> None:
    config = job.raw_config
    if not config.output:
        raise UserError(
            "mode=export needs output=FOLDER for a SavedModel, or component=NAME and output=FILE for word vectors."
        )
    if config.output != "-" and Path(config.output).expanduser().resolve().is_relative_to(job.folder.path.resolve()):
        raise UserError(f"output: {config.output} is in the run, which export only reads. Name a path outside it.")
    if not config.component:
        export_model.export(job, config.output)
        return
    steps, vectors = table_of(job.folder, config.component, config.checkpoint)
    binary = config.output.endswith(".bin") if config.binary == "auto" else config.binary
    vectors.save(config.output, binary=binary)
    if config.output != "-":
        form = "binary" if binary else "text"
        say(f"Wrote {len(vectors.words):,} vectors to {config.output} as word2vec {form}, from {describe_steps(steps)}")
