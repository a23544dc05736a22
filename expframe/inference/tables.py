"""A trained table, as word vectors."""

import numpy as np

from expframe.config.schema import CheckpointChoice
from expframe.core.errors import UserError, suggest
from expframe.runs.choice import read_chosen
from expframe.runs.fields import rows_by_word
from expframe.runs.folder import RunFolder
from expframe.sources.checkpoint_reader import CheckpointReader
from expframe.vectors import Vectors


def table_of(folder: RunFolder, component: str, choice: CheckpointChoice) -> tuple[list[int], Vectors]:
    """The steps that it is from, and the table."""
    variables = folder.manifest().variables
    tables = [name.removesuffix("/table") for name, it in variables.items() if name.endswith("/table")]
    if component not in tables:
        raise UserError(f"component: {folder} has no table in a component {component}. {suggest(component, tables)}")
    name = f"{component}/table"
    steps, matrix = read_chosen(folder, choice, lambda steps: _mean(folder, name, steps))
    if not variables[name]["rows"]:
        return steps, Vectors([str(row) for row in range(len(matrix))], matrix)
    rows = rows_by_word(folder, variables[name]["rows"])
    return steps, Vectors(list(rows), matrix[list(rows.values())])


def _mean(folder: RunFolder, name: str, steps: list[int]) -> np.ndarray:
    """What graph/averaging.py makes of this table, with no need to build the model."""

    def read(step: int) -> np.ndarray:
        return np.require(CheckpointReader(str(folder.checkpoints.prefix(step))).read(name), np.float32, "W")

    mean = read(steps[-1])
    for count, step in enumerate(steps[:-1], 2):
        change = read(step)
        change -= mean
        change /= count
        np.add(mean, change, out=mean, where=change != 0)
        del change  # Before the next is read.
    return mean
