"""File, cache, process and terminal utilities."""
