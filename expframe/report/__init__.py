"""Tables and plots over runs. Imports no TensorFlow."""
