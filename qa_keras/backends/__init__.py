"""Runs a stored reader on ONNX Runtime or Keras."""
