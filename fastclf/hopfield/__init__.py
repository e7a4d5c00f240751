"""Content-addressable memories: stored patterns are the low points of an energy.

_network     the memory that users fill and probe
_classifier  real-valued rows, classified by the memory that they settle into
_coding      from the user's patterns to spins of ±1, and back
_memories    what each rule stores, and how it learns
_recall      running probes to rest
_kernels     matrix (weights and their fields), dense (packed patterns and their overlaps),
             dynamics (sweeps, for either kind), coding
"""

from ._classifier import HopfieldClassifier
from ._network import HopfieldNetwork
from ._recall import RecallTrace

__all__ = ["HopfieldClassifier", "HopfieldNetwork", "RecallTrace"]
