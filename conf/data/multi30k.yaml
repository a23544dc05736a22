# Multi30k English to German (Elliott et al. 2016), lower-cased and tokenised, under its published file names.
root: ???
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
