"""mode=inspect: says what a vector file, a model or a run holds."""

from expframe.core.console import say
from expframe.core.errors import UserError
from expframe.modes.job import Job
from expframe.vectors import inspection


def run(job: Job) -> None:
    config = job.config
    if not config.input:
        raise UserError("mode=inspect needs input=PATH: a vector file, a TensorFlow model or a run.")
    say(inspection.describe(config.input, word=config.word, encoding=config.data.encoding, word_list=config.word_list))
