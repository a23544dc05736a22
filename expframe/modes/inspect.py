"""mode=inspect: says what a corpus, a vector file, a model or a run holds."""

from expframe.config.schema import Config
from expframe.core import UserError, say
from expframe.data.inspection import describe as describe_corpus
from expframe.data.inspection import is_corpus
from expframe.files.locations import is_local
from expframe.graft.model_files import is_model
from expframe.huggingface.inspection import describe as describe_encoder
from expframe.huggingface.inspection import is_huggingface_model
from expframe.runs import Job, RunFolder
from expframe.runs.inspection import describe as describe_run
from expframe.vectors.inspection import describe as describe_vectors


def run(job: Job) -> None:
    config = job.config
    if not config.input_location:
        raise UserError("mode=inspect needs input=PATH: a corpus, a vector file, a model or a run.")
    say(_describe(config.input_location, config))


def _describe(location: str, config: Config) -> str:
    is_run = is_local(location) and RunFolder(location).is_run
    if not is_run and not is_model(location):
        if config.word is None and not config.word_list and is_corpus(location, config.data):
            return describe_corpus(location, config.data)
        text = describe_vectors(location, word=config.word, encoding=config.data.encoding, word_list=config.word_list)
        is_encoder = config.word is None and is_huggingface_model(location)
        return f"{text}\n{describe_encoder(location)}" if is_encoder else text
    if config.word is not None or config.word_list:
        raise UserError(f"`word` and `word_list` are for vectors, and {location} is a {'run' if is_run else 'model'}.")
    if is_run:
        return describe_run(RunFolder(location))
    # Imported only now, because it loads TensorFlow.
    from expframe.graft.inspection import describe as describe_model

    return describe_model(location)
