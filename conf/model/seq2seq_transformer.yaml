source_embedding:
  _target_: expframe.components.Embedding
  inputs: {ids: data.source}
encoder:
  _target_: expframe.components.TransformerEncoder
  inputs: {x: source_embedding}
  layers: 2
target_embedding:
  _target_: expframe.components.Embedding
  vocabulary: target
  dim: 128
decoder:
  _target_: expframe.components.TransformerDecoder
  inputs: {memory: encoder, embedding: target_embedding.table, target: data.target}
  units: 128
  layers: 2
  label_smoothing: 0.1
