"""mode=inspect: says what a vector file, a model or a run holds."""

from expframe.config.schema import Config
from expframe.core.console import say
from expframe.core.errors import UserError
from expframe.files.locations import is_local
from expframe.graft.model_files import is_model
from expframe.runs import inspection as run_inspection
from expframe.runs.folder import RunFolder
from expframe.runs.job import Job
from expframe.vectors import inspection as vector_inspection


def run(job: Job) -> None:
    config = job.config
    if not config.input:
        raise UserError("mode=inspect needs input=PATH: a vector file, a TensorFlow model or a run.")
    say(_describe(config.input, config))


def _describe(location: str, config: Config) -> str:
    is_run = is_local(location) and RunFolder(location).is_run
    if not is_run and not is_model(location):
        return vector_inspection.describe(
            location, word=config.word, encoding=config.data.encoding, word_list=config.word_list
        )
    if config.word is not None or config.word_list:
        raise UserError(f"`word` and `word_list` are for vectors, and {location} is a {'run' if is_run else 'model'}.")
    if is_run:
        return run_inspection.describe(RunFolder(location))
    # Imported only now, because it loads TensorFlow.
    from expframe.graft import inspection as model_inspection

    return model_inspection.describe(location)
