"""The run folder: its lock, manifest, history and checkpoint files. Imports no TensorFlow."""
