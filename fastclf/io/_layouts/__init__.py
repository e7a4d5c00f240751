"""What each estimator holds once it is fitted, a module for each family.

These names and kinds are the stored format. To change one, or to add a class or a parameter, raise
`_store.FORMAT`, have `load` bring older headers up to date, and add that format's models with
`python -m tests.io.specimens`.
"""

from . import bayes, hopfield, linear, neighbors, neural, shared, svm, tree

_FAMILIES = linear, svm, neural, hopfield, neighbors, bayes, tree
LAYOUTS = {cls: layout for family in _FAMILIES for cls, layout in family.LAYOUTS.items()}
RECORDS = {name: cls for module in (shared, *_FAMILIES) for name, cls in module.RECORDS.items()}
