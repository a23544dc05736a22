"""Trains a run, alone or on a cluster. Begin with `trainer`, which builds the graph and the hooks, and then `loop`."""
