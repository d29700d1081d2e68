"""Speed, memory and accuracy benchmarks. Run them with `python -m benchmarks`."""
