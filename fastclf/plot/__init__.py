"""Pictures of fitted models. They need the extra `fastclf[plot]`.

Each function draws on `ax`, or on a new figure, and returns the axes.

_canvas   axes, colours, and text that appears as typed
_plane    models of two columns: decision regions and class ellipses
_graphs   a tree, and a Bayesian network
_courses  training curves, Hopfield recall, and reconstructions
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note('fastclf.plot needs it. Install the extra: pip install "fastclf[plot]"')
    raise

from ._courses import hopfield_recall, reconstructions, training_curve
from ._graphs import network_graph, tree
from ._plane import class_ellipses, decision_regions

__all__ = [
    "class_ellipses",
    "decision_regions",
    "hopfield_recall",
    "network_graph",
    "reconstructions",
    "training_curve",
    "tree",
]
