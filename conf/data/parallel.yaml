# A parallel corpus: two aligned files with one sentence on each line.
fields:
  source:
    vocab: {min_count: 2, max_size: 50000}
  target:
    answer: true
    vocab: {min_count: 2, max_size: 30000}
