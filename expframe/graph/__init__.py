"""Builds a config's components into a TensorFlow graph, with its variables, its training step and its checkpoints."""
