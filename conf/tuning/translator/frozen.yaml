# @package _global_
# The translator's encoder and its table of tokens stay as they are, and its decoder learns.
model:
  translator: {freeze: {except: "decoder/.*"}, lora: null}
optimizer: {lr: 0.0007}
