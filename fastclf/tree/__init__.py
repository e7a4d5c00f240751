"""The decision tree: CART, with exact splits.

_classifier  the estimator
_ranking     each value's rank in its column
_growth      growing the nodes: side by side, or the best first
_tree        the fitted arrays: walking, pruning and importances
_export      the tree as text

_kernels     state (what growth works on), columns (dense and sparse ranks), split (the best cut
             of one column), grid (the same, from a histogram), grow (node after node),
             fitted (numbering, walking, pruning)
"""

from ._classifier import DecisionTreeClassifier
from ._export import export_text

__all__ = ["DecisionTreeClassifier", "export_text"]
