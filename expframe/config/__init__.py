"""From a command to a checked config, and from a config to the identity of its run. Imports no TensorFlow."""
