"""mode=serve: answers HTTP requests with a run's model, in TensorFlow Serving's REST protocol."""

from importlib.util import find_spec

from expframe.core import UserError
from expframe.runs import Job


def run(job: Job) -> None:
    if job.sweep:
        raise UserError("a server runs until it is stopped, so it cannot be a job of a sweep. Leave out -m.")
    if not find_spec("aiohttp"):
        raise UserError("mode=serve needs an extra. Install it with: pip install 'expframe[serve]'")
    from expframe.serving.server import serve

    serve(job.raw_config, job.folder)
