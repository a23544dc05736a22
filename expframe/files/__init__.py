"""Finding, opening and safely writing files. Imports no TensorFlow."""
