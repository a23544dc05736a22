"""Finding, fetching, unpacking, decoding, caching and safely writing files. Imports no TensorFlow."""
