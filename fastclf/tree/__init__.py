"""Decision trees and their forests: CART, with exact splits.

_classifier  the DecisionTreeClassifier estimator
_extra_tree  the same with random thresholds
_model       the parameters of growth and its rows, which trees and forests share
_ranking     each value's rank in its column
_scratch     the memory that growth works in
_growth      growing one tree's nodes: all of them on threads, or best first
_tree        a tree as scikit-learn's arrays: leaves, paths and importances
_tags        rows of several labels: their weights, and their leaves
_pruning     minimal cost-complexity pruning
_export      the tree as text
_sharing     what trees, or forests, share in a search

_forests     the RandomForestClassifier and ExtraTreesClassifier estimators
_forest      all that they do
_bootstrap   each tree's sample
_ensemble    growing the trees side by side
_trees       the packed trees, and their votes
_out_of_bag  the votes of the trees that lack a row
_estimators  the trees as estimators

_kernels     ranks (from floats to ranks), sort (the radix sort), state (what growth works on),
             columns (operations on ranks), dense and sparse (their bodies), criterion (what depends
             on the labels), split and tags (its bodies: the best split of one column),
             histogram (the same in vectors, for Gini), binary (for two values),
             coarse (bounds that spare sorting), node (its columns), partition (its children),
             grow (the nodes' order, and threads), bootstrap (the draws), packed (the fitted nodes),
             apply (each row's leaf), walk (a forest's votes), prune (the weakest links),
             masks (choices without a branch)
"""

from ._classifier import DecisionTreeClassifier
from ._export import export_text
from ._extra_tree import ExtraTreeClassifier
from ._forests import ExtraTreesClassifier, RandomForestClassifier

__all__ = [
    "DecisionTreeClassifier",
    "ExtraTreeClassifier",
    "ExtraTreesClassifier",
    "RandomForestClassifier",
    "export_text",
]
