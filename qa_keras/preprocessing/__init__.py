"""Turns tokenized text into NumPy batches."""
