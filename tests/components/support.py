"""Builds one component on given arrays, without a run around it."""

import numpy as np

from expframe.components import Features
from expframe.config.decode import Decoding
from expframe.core.tensorflow import tf, v1


class RandomScope(dict):
    """A scope whose variables are random constants, which a test can read afterwards."""

    decode = Decoding()

    def __init__(self, path="evaluate", answer=None):
        self.path, self._answer, self._random = path, answer, np.random.default_rng(0)

    def variable(self, name, shape, initializer=None, rows=None, trainable=True):
        return tf.constant(self.setdefault(name, self._random.normal(size=shape).astype(np.float32)))

    def answer(self, port):
        return self._answer


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def padded(lengths, *inner):
    """A sequence whose padding is NaN, which spoils any result that it reaches."""
    values = random(len(lengths), max(lengths), *inner)
    for row, length in zip(values, lengths, strict=True):
        row[length:] = np.nan
    return values, lengths


def apply(component, scope=None, **ports):
    """The fields of what `build` returns. A port is an array, or an array and its lengths."""
    feed = {}

    def features(values, lengths=None):
        unknown = 1 if lengths is None else 2
        placeholder = v1.placeholder(values.dtype, [None] * unknown + list(values.shape[unknown:]))
        feed[placeholder] = values
        return Features(placeholder, None if lengths is None else v1.placeholder_with_default(lengths, [None]))

    with tf.Graph().as_default(), v1.Session() as session:
        given = {
            port: features(*value) if isinstance(value, tuple) else features(value) for port, value in ports.items()
        }
        result = component.build(RandomScope() if scope is None else scope, **given)
        return session.run({name: value for name, value in vars(result).items() if tf.is_tensor(value)}, feed)
