"""One HTML page that compares runs and prediction files."""
