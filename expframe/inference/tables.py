"""A run's embedding table as word vectors, read without building its model."""

import numpy as np

from expframe.config.schema import CheckpointChoice
from expframe.contract.initializers import zeros
from expframe.core.errors import UserError, suggest
from expframe.core.tensorflow import tf
from expframe.graph.checkpoints import Saver
from expframe.graph.variables import CPU, Variable, shard_count
from expframe.inference.trained import open_session, read_chosen
from expframe.runs.folder import RunFolder
from expframe.sources.base import VariableSpec
from expframe.sources.checkpoint_reader import CheckpointReader
from expframe.vectors import Vectors


def read_vectors(folder: RunFolder, component: str, choice: CheckpointChoice) -> tuple[Vectors, list[int]]:
    """A component's table, and the steps that it is from. Without a vocabulary, its words are the rows' numbers."""
    variables = folder.manifest().variables
    tables = [name.removesuffix("/table") for name in variables if name.endswith("/table")]
    if component not in tables:
        raise UserError(f"component: {folder} has no table in a component {component}. {suggest(component, tables)}")
    matrix, steps = read_chosen(folder, choice, lambda steps: _read_table(folder, component, steps))
    matrix = np.require(matrix, np.float32, "W")
    if not (field := variables[f"{component}/table"]["rows"]):
        return Vectors([str(row) for row in range(len(matrix))], matrix), steps
    rows = folder.load_token_field(field).rows_by_word()
    return Vectors(list(rows), matrix[list(rows.values())]), steps


def _read_table(folder: RunFolder, component: str, steps: list[int]) -> np.ndarray:
    name, newest = f"{component}/table", CheckpointReader(str(folder.checkpoints.prefix(steps[-1])))
    if len(steps) == 1:
        return newest.read(name)
    spec = VariableSpec(component, "table", tuple(newest.shapes[name]), newest.dtypes[name], is_table=True)
    with tf.Graph().as_default():
        table = Variable(spec, zeros, [CPU] * shard_count(spec))
        with open_session(Saver([table]), [table], folder, steps) as session:
            return table.read(session)
