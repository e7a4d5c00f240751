"""Models that go by distance: to the nearest rows, or to each class's centroid.

_centroid      NearestCentroid
_medians       its centroids under the Manhattan metric

_knn           KNeighborsClassifier
_sharing       what its candidates share in a search
_unsupervised  NearestNeighbors
_model         the base of those two classes
_metrics       from their parameters to a metric, and to the coordinates in which that is measured
_index         the training rows, and the choice of a search algorithm
_searches      those algorithms: brute force, the scan, the kd-tree and the inverted index
_screens       brute force on bytes or on projections, which rules most rows out

_kernels       distances (exact ones, and the bound that prunes), heaps (each query's neighbours so
               far), brute (brute force on the register tile), scan (the same without an index),
               kdtree (searching it), kdbuild (building it), inverted_index (sparse rows), votes
               (counting them), copy (of the training rows)
"""

from ._centroid import NearestCentroid
from ._knn import KNeighborsClassifier
from ._unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestCentroid", "NearestNeighbors"]
