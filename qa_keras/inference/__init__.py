"""Turns logits into answer spans, with NumPy only."""
