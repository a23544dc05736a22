"""Sizes beyond which a file is taken to be damaged. No memory is ever set aside on a header's word."""

MOST_VECTORS = 2**31 - 1
MOST_VALUES = 65_536
# Room for MOST_VALUES numbers at any precision in use.
LONGEST_LINE = 4 << 20
# In binary files only, where nothing else would show that a reader has lost its place.
LONGEST_WORD = 4_096
# In characters. fastText's default is 6.
LONGEST_SUBWORD = 256
# The JSON header of a safetensors file, as the format's own library limits it.
LONGEST_TENSOR_INDEX = 100_000_000
