"""Grafting: reusing part of a foreign TensorFlow model, which is one that was saved without the code that built it.

On a first run, `model_files` loads the model and `cutter` cuts out the subgraph between the user's tensors. The run
stores that `Subgraph`, imports it at every build, and connects it to other components through `ports`.
"""
