# Two files, a sentence a line, that translate each other.
fields:
  source:
    vocab: {min_count: 2, max_size: 50000}
  target:
    answer: true
    vocab: {min_count: 2, max_size: 30000}
