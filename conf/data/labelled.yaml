# One file of texts and their classes: `label text` lines, CSV, TSV or JSON Lines.
fields:
  text:
    lowercase: true
    # Words that occur once become the unknown token, so that the model learns to handle it.
    vocab: {min_count: 2, max_size: 50000}
  label:
    kind: label
    answer: true
# A text may be a whole document.
max_length: 5000
