source_embedding:
  _target_: expframe.components.Embedding
  inputs: {ids: data.text}
embedding_dropout:
  _target_: expframe.components.Dropout
  inputs: {x: source_embedding}
  rate: 0.45
encoder:
  _target_: expframe.components.TextCNN
  inputs: {x: embedding_dropout}
  widths: [3, 4, 5]
  filters: 100
dropout:
  _target_: expframe.components.Dropout
  inputs: {x: encoder}
  rate: 0.5
classifier:
  _target_: expframe.components.Classifier
  inputs: {x: dropout, target: data.label}
  label_smoothing: 0.1
