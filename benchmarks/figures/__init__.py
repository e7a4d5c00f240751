"""The docs' figures that are no race against a peer: `python -m benchmarks.figures [name ...]`."""
