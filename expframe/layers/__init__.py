"""The parts that the built-in components are made of. YAML cannot name them, and they are not public."""
