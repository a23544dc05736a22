"""The one place that imports TensorFlow."""

from typing import Any, TypeAlias

from expframe.core.tensorflow_import import importing_tensorflow

with importing_tensorflow():
    import tensorflow as tf

__all__ = ["Tensor", "tf", "v1"]

Tensor: TypeAlias = Any
v1 = tf.compat.v1
