"""Training on several processes or machines, on TensorFlow's own runtime.

The chief alone builds the graph and drives it. Workers and parameter servers only lend it their devices, so they need
neither the data nor the run folder, and none can step before the chief has filled the variables.
"""
