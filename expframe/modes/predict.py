"""mode=predict: writes a run's answers to the examples in a file or a pipe, or else a component's output for them."""

from expframe.config.tree import flatten
from expframe.core import UserError
from expframe.inference.outputs import write_component_output
from expframe.inference.streaming import stream_predictions
from expframe.runs import Job

_KEYS_OF_ANSWERS = {"head", "decode.n_best", "decode.scores"}


def run(job: Job) -> None:
    config = job.raw_config
    if not config.component:
        stream_predictions(config, job.folder)
        return
    # Without run_dir, the command repeats the overrides that the run was trained with.
    typed = flatten({override.key: override.value for override in job.overrides}) if config.run_dir else {}
    if idle := [key for key in typed if key in _KEYS_OF_ANSWERS and typed[key]]:
        raise UserError(f"{idle[0]} would have no effect, as `component` writes no answers. Leave one of them out.")
    write_component_output(config, job.folder, config.component)
