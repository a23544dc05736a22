# @package _global_
# seq2seq_hf with tuning=full. The rate suits T5, whose weights are large. Give BART and Marian a tenth of it.
optimizer: {lr: 0.0007}
