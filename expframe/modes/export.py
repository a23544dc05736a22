"""mode=export: writes a run's model as a SavedModel or in Hugging Face's formats, or a table as word vectors."""

from pathlib import Path

from expframe.core import UserError, say
from expframe.inference.huggingface.export import export_huggingface
from expframe.inference.saved_model import export_saved_model
from expframe.inference.trained import describe_steps, read_vectors
from expframe.runs import Job


def run(job: Job) -> None:
    config = job.raw_config
    if not config.output:
        raise UserError(
            "mode=export needs output=FOLDER for a model, or component=NAME and output=FILE for word vectors."
        )
    if config.output != "-" and Path(config.output).expanduser().resolve().is_relative_to(job.folder.path.resolve()):
        raise UserError(f"output: {config.output} is in the run, which export only reads. Name a path outside it.")
    if config.format != "saved_model" and (config.component or config.binary != "auto"):
        raise UserError(f"format={config.format} writes a model, and `component` and `binary` are for word vectors.")
    if config.format in ("hf", "peft"):
        export_huggingface(job, config.output)
        return
    if not config.component:
        export_saved_model(job, config.output)
        return
    vectors, steps = read_vectors(job.folder, config.component, config.checkpoint)
    binary = config.output.endswith(".bin") if config.binary == "auto" else config.binary
    vectors.save(config.output, binary=binary)
    if config.output != "-":
        kind = "binary" if binary else "text"
        say(f"Wrote {len(vectors.words):,} vectors to {config.output} as word2vec {kind}, from {describe_steps(steps)}")
