# @package _global_
# The head of classify_hf with tuning=frozen. The first token learns to sum up a text only by fine-tuning, so this head
# reads the sentence vector.
model:
  pre_classifier:
    _target_: expframe.components.Dense
    inputs: {x: encoder.pooled}
    units: 512
    activation: relu
  dropout:
    _target_: expframe.components.Dropout
    inputs: {x: pre_classifier}
    rate: 0.5
  classifier:
    inputs: {x: dropout}
