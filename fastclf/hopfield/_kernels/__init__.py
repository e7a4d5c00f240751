"""Compiled code of the Hopfield memories."""
