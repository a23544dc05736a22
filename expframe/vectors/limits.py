"""Sizes beyond which a file is taken to be damaged. No memory is ever set aside on a header's word."""

MOST_VECTORS = 2**31 - 1
MOST_VALUES = 65_536
# Room for MOST_VALUES numbers at any precision in use.
LONGEST_LINE = 4 << 20
# In binary files only, where nothing else would show that a reader has lost its place.
LONGEST_WORD = 4_096
