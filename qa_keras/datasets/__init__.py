"""Reads data-set files into examples, and splits them."""
