"""Reads pretrained encoders from the Hugging Face hub or a local directory."""
