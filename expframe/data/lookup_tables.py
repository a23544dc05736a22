"""Vocabularies inside a graph. They are held in variables, so the graph's size does not depend on theirs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from expframe.core.tensorflow import Tensor, tf, v1
from expframe.data.vocabulary import Vocabulary, first_rows


class Vocabularies:
    def __init__(self) -> None:
        self._tables: dict[str, Any] = {}
        self._tokens: dict[str, Tensor] = {}
        self._values: list[tuple[Tensor, np.ndarray]] = []

    def ids(self, vocabulary: Vocabulary, tokens: Tensor) -> Tensor:
        """What `Vocabulary.lookup` gives."""
        name = vocabulary.name
        if name not in self._tables:
            rows = first_rows(vocabulary.tokens, set(vocabulary.tokens) - set(vocabulary.specials.values()))
            keys = self._variable(f"{name}/keys", _strings(list(rows)))
            values = self._variable(f"{name}/rows", np.array(list(rows.values()), np.int64))
            # Whoever loads the SavedModel restores the variables, and then fills the table from them.
            filling = tf.lookup.KeyValueTensorInitializer(keys, values)
            self._tables[name] = tf.lookup.StaticHashTable(filling, vocabulary.unknown)
        return tf.cast(self._tables[name].lookup(tokens), tf.int32)

    def tokens(self, vocabulary: Vocabulary, ids: Tensor) -> Tensor:
        name = vocabulary.name
        if name not in self._tokens:
            self._tokens[name] = self._variable(f"{name}/tokens", _strings(vocabulary.tokens))
        return tf.gather(self._tokens[name], ids)

    def fill(self, session: Any) -> None:
        for variable, value in self._values:
            session.run(variable.initializer, {variable.initial_value: value})

    def _variable(self, name: str, value: np.ndarray) -> Tensor:
        fed = v1.placeholder(tf.as_dtype(value.dtype), value.shape)
        variable = v1.Variable(fed, trainable=False, name=f"expframe/vocab/{name}", use_resource=True)
        self._values.append((variable, value))
        return variable


def _strings(tokens: Sequence[str]) -> np.ndarray:
    return np.array([token.encode() for token in tokens], object)
