"""Turns users' files into batches.

A reader yields raw values from a file. Each field gathers its values into a column, splitting text with its tokenizer.
Once the fields have been fitted to the training examples, they encode columns as batches and decode predictions.
Readers, field kinds and tokenizers are open sets: each package has a base class and a registry.
"""

from expframe.data.readers.base import Reader, Split

__all__ = ["Reader", "Split"]
