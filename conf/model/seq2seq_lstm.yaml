source_embedding:
  _target_: expframe.components.Embedding
  inputs: {ids: data.source}
encoder:
  _target_: expframe.components.RNN
  inputs: {x: source_embedding}
  cell: lstm
  units: 128
  bidirectional: true
  dropout: 0.2
target_embedding:
  _target_: expframe.components.Embedding
  vocabulary: target
decoder:
  _target_: expframe.components.AttentionDecoder
  inputs: {memory: encoder, embedding: target_embedding.table, target: data.target}
  cell: lstm
  units: 256
  tie_output: true
  label_smoothing: 0.1
  dropout: 0.3
