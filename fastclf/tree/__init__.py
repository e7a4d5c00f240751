"""The decision tree: CART, with exact splits.

_classifier  the estimator
_ranking     each value's rank in its column
_scratch     the memory that growth works in
_growth      growing the nodes: all of them on threads, or best first
_tree        the fitted arrays: leaves, paths and importances
_pruning     minimal cost-complexity pruning
_export      the tree as text

_kernels     ranks (from floats to ranks), sort (the radix sort), state (what growth works on),
             columns (dense and sparse ranks), split (the best split of one column), histogram (the
             same in vectors, for Gini), node (splitting one), grow (their order, and threads),
             fitted (numbering the nodes), apply (each row's leaf), prune (the weakest links)
"""

from ._classifier import DecisionTreeClassifier
from ._export import export_text

__all__ = ["DecisionTreeClassifier", "export_text"]
