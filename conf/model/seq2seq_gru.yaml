defaults:
  - seq2seq_lstm
  - _self_

encoder: {cell: gru}
decoder: {cell: gru}
