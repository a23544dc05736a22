# @package _global_
# Every weight of the translator learns. The rate suits T5, whose weights are large. Give BART and Marian a tenth of it.
model:
  translator: {freeze: false, lora: null}
optimizer: {lr: 0.0007}
