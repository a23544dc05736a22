"""Reads pretrained word vectors. Imports no TensorFlow."""

from expframe.vectors.loading import Vectors, load

__all__ = ["Vectors", "load"]
