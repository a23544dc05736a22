# @package _global_
model:
  source_embedding: {init: {width_only: false}, freeze: false}
