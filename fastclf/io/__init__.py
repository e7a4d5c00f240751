"""Storing a model in a file that later releases can open, and that runs no code when they do.

_store    save and load
_archive  the file: a header and arrays, written atomically and read with care
_values   from Python values to JSON and arrays, and back
_kinds    a small language for what a value must be
_layouts  what each estimator holds, in that language
"""

from ._store import load, save

__all__ = ["load", "save"]
