"""Classifiers that go by distance: to the nearest rows, or to each class's centre.

_centroid  NearestCentroid

_knn       KNeighborsClassifier
_metrics   from its parameters to a metric, and to the coordinates in which that is measured
_index     the training rows, and the choice of a way to search them
_searches  those ways: the tile, the kd-tree, posting lists

_kernels   nearest (exact distances, and the best so far), screen (brute force on the tile),
           kdtree (building and searching), postings (sparse rows), centroids (sparse distances)
"""

from ._centroid import NearestCentroid
from ._knn import KNeighborsClassifier

__all__ = ["KNeighborsClassifier", "NearestCentroid"]
