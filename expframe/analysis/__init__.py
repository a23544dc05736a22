"""Predictions beside their answers: where a model goes wrong, and whether two differ. Imports no TensorFlow."""
