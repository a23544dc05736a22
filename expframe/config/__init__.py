"""Turns a command and YAML files into a typed, validated config, and names its run. Imports no TensorFlow."""
