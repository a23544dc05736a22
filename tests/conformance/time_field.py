"""A kind of field that expframe does not have. It parses text, and learns from the training examples."""

import re
from dataclasses import dataclass, replace

import numpy as np

from expframe.core.tensorflow import tf
from expframe.data.fields import Field, FieldBatch
from expframe.data.fields.arrays import ArrayColumnBuilder


class MinutesBuilder(ArrayColumnBuilder):
    def add(self, value):
        if not (match := re.fullmatch(r"(\d\d):(\d\d)", value)):
            raise ValueError(f"must be a time such as 09:30, not {value!r}")
        super().add(60 * int(match[1]) + int(match[2]))


@dataclass(frozen=True)
class TimeField(Field):
    """A time of day, which the graph gets as minutes after the earliest one in training."""

    shape: tuple = (1,)
    earliest: int = 0

    def column_builder(self):
        return MinutesBuilder(is_scalar=True)

    def fit(self, train):
        return replace(self, earliest=int(train.columns[self.name].values[train.rows].min()))

    def facts(self):
        return {"earliest": self.earliest}

    def restore(self, facts):
        return replace(self, **facts)

    def encoder(self, examples):
        minutes = examples.columns[self.name].values
        return lambda rows: FieldBatch(np.float32(minutes[rows] - self.earliest))

    def decode(self, batch):
        return [
            "{:02}:{:02}".format(*divmod(round(value) + self.earliest, 60)) for value in batch.values.ravel().tolist()
        ]

    def references(self, examples):
        return self.decode(self.encoder(examples)(examples.rows))

    def serving_spec(self, inputs):
        return "string", [None]

    def serving_input(self, given, tables):
        hours, minutes = (tf.strings.to_number(tf.strings.substr(given[self.name], start, 2)) for start in (0, 3))
        return (60 * hours + minutes - self.earliest)[:, None], None

    def serving_output(self, values, lengths, tables):
        minutes = tf.cast(tf.round(values[:, 0]), tf.int32) + self.earliest
        return tf.strings.join([tf.as_string(part, width=2, fill="0") for part in (minutes // 60, minutes % 60)], ":")
