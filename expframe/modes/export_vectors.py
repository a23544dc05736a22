"""A trained table, as word vectors."""

from collections.abc import Sequence

import numpy as np

from expframe.core.errors import UserError, suggest
from expframe.data.tokenizers import JOINER
from expframe.pretrained.checkpoints import Checkpoint
from expframe.runs.folder import RunFolder
from expframe.vectors import Vectors


def table_of(folder: RunFolder, component: str) -> Vectors:
    variables = folder.manifest().variables
    tables = [name.removesuffix("/table") for name, it in variables.items() if name.endswith("/table")]
    if component not in tables:
        raise UserError(f"component: {folder} has no table in a component {component}. {suggest(component, tables)}")
    name = f"{component}/table"
    matrix = Checkpoint(str(folder.checkpoints.prefix(folder.best_step()))).read(name)
    if not variables[name]["rows"]:
        return Vectors([str(row) for row in range(len(matrix))], np.asarray(matrix, np.float32))
    vocabulary = folder.vocabulary(variables[name]["rows"])
    rows = _rows_by_word(vocabulary.tokens, set(vocabulary.specials.values()))
    return Vectors(list(rows), np.asarray(matrix[list(rows.values())], np.float32))


def _rows_by_word(tokens: Sequence[str], specials: set[str]) -> dict[str, int]:
    """A punctuation mark has a row for each way of touching its neighbours. The commonest stands for it."""
    rows: dict[str, int] = {}
    for row, token in enumerate(tokens):
        if token and token not in specials:
            rows.setdefault(token.strip(JOINER) or token, row)
    return rows
