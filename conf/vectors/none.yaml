# @package _global_
# The baseline: a random table, as wide as the vectors.
model:
  source_embedding: {init: {width_only: true}, freeze: false}
