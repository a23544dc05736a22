"""Run folders and the files in them, and which run a command refers to. Imports no TensorFlow."""
