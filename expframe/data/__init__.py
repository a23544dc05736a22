"""From files to batches: readers, tokenizers and vocabularies. Imports no TensorFlow."""

from expframe.core.protocols import Reader, Split

__all__ = ["Reader", "Split"]
