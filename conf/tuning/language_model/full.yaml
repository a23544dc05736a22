# @package _global_
# Every weight of the language model learns.
model:
  language_model: {freeze: false, lora: null}
