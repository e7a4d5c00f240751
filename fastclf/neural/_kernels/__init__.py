"""Compiled code of the neural networks."""
