"""Using a trained model: loading it from its run, predicting, scoring, and exporting a SavedModel or word vectors."""
