"""Training: the Python API, the loop, its callbacks and its data. Imports TensorFlow lazily."""
