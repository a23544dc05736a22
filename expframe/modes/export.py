"""mode=export: a run's best checkpoint, in a form that other programs read."""

from expframe.core.console import say
from expframe.core.errors import UserError
from expframe.modes.export_vectors import table_of
from expframe.modes.job import Job


def run(job: Job) -> None:
    config = job.written
    if not config.component or not config.output:
        raise UserError("mode=export needs component=NAME, whose table it writes, and output=FILE.")
    vectors = table_of(job.folder, config.component)
    binary = config.output.endswith(".bin") if config.binary == "auto" else config.binary
    vectors.save(config.output, binary=binary)
    if config.output != "-":
        form = "binary" if binary else "text"
        say(f"Wrote {len(vectors.words):,} vectors to {config.output} as word2vec {form}")
