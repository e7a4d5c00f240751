"""Storing a model in a file that later releases can open, and that runs no code when they do.

_store       save and load
_archive     the file: a header and arrays, written atomically and read with care
_values      from Python values to JSON and arrays, and back
_schema      checks of a value's type, shape and range
_layouts     each estimator's schema, and the map from stored names to today's
_migrations  the format's number, and the steps from each older one
_sklearn     to_sklearn, which converts a model to scikit-learn's own classes
"""

from ._sklearn.convert import to_sklearn
from ._store import load, save

__all__ = ["load", "save", "to_sklearn"]
