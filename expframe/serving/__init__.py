"""A run's model behind TensorFlow Serving's REST protocol."""
