"""From files to batches: readers, tokenizers and vocabularies. Imports no TensorFlow."""

from expframe.data.readers.base import Reader, Split

__all__ = ["Reader", "Split"]
