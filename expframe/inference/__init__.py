"""A model as a SavedModel: from users' values to answers, in ops that every TensorFlow has."""
