"""Writes a reader as ONNX, a SavedModel or a compact file."""
