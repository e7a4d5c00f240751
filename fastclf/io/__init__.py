"""Storing a model in a file that later releases can open, and that runs no code when they do.

_store       save and load
_archive     the file: a header and arrays, written atomically and read with care
_estimator   one of our estimators as JSON, and its checks
_values      from Python values to JSON and arrays, and back
_schema      checks of a value's type, shape and range
_layouts     each estimator's schema, and the map from stored names to today's
_migrations  the format's number, and the steps from each older one
_sklearn     to_sklearn, which converts a model to scikit-learn's own classes
_skops       pipelines and searches: writing and reading scikit-learn's objects with skops
_separation  taking our parts out of them first
_stand_ins   what skops stores in their place, and in that of objects that it would lose
_trust       what a file may name without the user's leave
"""

from ._sklearn.convert import to_sklearn
from ._store import load, save

__all__ = ["load", "save", "to_sklearn"]
