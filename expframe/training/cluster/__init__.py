"""Training on several processes or machines, on TensorFlow's own runtime.

With parameter servers, the chief alone builds the graph and drives it. The others only lend it their devices, so they
need neither the data nor the run folder. With all-reduce, each worker has a graph of its own. Either way, none can
step before the chief has filled the variables.
"""
