"""Forests on a cluster. The workers grow the trees of the local fit, by either of two routes.

fit      the set-up, and the choice of a route
memory   how many rows the workers have room for
whole    each worker has a copy of all rows
sampled  each tree gets only the rows that it drew
tasks    the trees of each task
"""

from .fit import fit_forest

__all__ = ["fit_forest"]
