# Multi30k English to German (Elliott et al. 2016), lower-cased and tokenised, under its published file names.
root: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok
sha256:
  test_2016_flickr.lc.norm.tok.de: c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4
  test_2016_flickr.lc.norm.tok.en: 5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2
  train.lc.norm.tok.de: cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505
  train.lc.norm.tok.en: 08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119
  val.lc.norm.tok.de: 97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00
  val.lc.norm.tok.en: 46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec
train: {source: train.lc.norm.tok.en, target: train.lc.norm.tok.de}
dev: {source: val.lc.norm.tok.en, target: val.lc.norm.tok.de}
test: {source: test_2016_flickr.lc.norm.tok.en, target: test_2016_flickr.lc.norm.tok.de}
fields:
  source:
    tokenizer: whitespace
    vocab: {min_count: 2}
  target:
    answer: true
    tokenizer: whitespace
    vocab: {min_count: 2}
