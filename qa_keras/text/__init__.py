"""Tokenization, word vectors and vocabularies."""
