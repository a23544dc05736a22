"""Reads and writes pretrained word vectors, of any size and in all the usual formats. Imports no TensorFlow."""

from expframe.vectors.loading import Vectors, load

__all__ = ["Vectors", "load"]
