"""Reads run folders and compares the runs, as a text table, a CSV file or an HTML page. Imports no TensorFlow."""
