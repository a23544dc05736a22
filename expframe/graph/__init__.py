"""From components to a graph: wiring, variables, freezing, optimizers and checkpoints."""
