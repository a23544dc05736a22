"""Exports a run as a folder for transformers, sentence-transformers or PEFT, from the run's own files alone."""
