"""Reads and writes pretrained word vectors, of any size and in all the usual formats. Imports no TensorFlow."""

from expframe.vectors.in_memory import Vectors, load

__all__ = ["Vectors", "load"]
