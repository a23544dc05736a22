"""Trains a run: decides how it starts, builds its graph and hooks, and runs the loop, alone or on a cluster.

Begin with `trainer`, and then `loop`.
"""
