"""What a linear model keeps of its rows for `partial_fit`."""

from typing import Any, Self

import numpy as np

from ..._base.source import Block
from ..._core.jit import Array
from .systems import NormalEquations, normal_equations_of


class History:
    """The normal equations of the rows so far.

    A fit that didn't need them puts off the summing, and holds a copy of its rows meanwhile. Those
    never leave: whatever reads, copies, pickles or stores a history gets the sums.
    """

    __slots__ = ("_held",)

    # What `save` stores.
    centre = property(lambda self: self.equations().centre)
    scatter = property(lambda self: self.equations().scatter)
    sums = property(lambda self: self.equations().sums)

    def __init__(self, centre: Array, scatter: Array, sums: Array) -> None:
        self._held: NormalEquations | Block = NormalEquations(centre, scatter, sums)

    @classmethod
    def deferred(cls, block: Block) -> Self:
        """Return the history of the block's rows, without summing them yet."""
        history = cls.__new__(cls)
        history._held = block.take(np.flatnonzero(block.weights))
        return history

    def equations(self) -> NormalEquations:
        """Return the sums, which from then on replace any rows."""
        if isinstance(held := self._held, Block):
            held = self._held = normal_equations_of(held)
        return held

    def __reduce__(self) -> Any:
        return History, tuple(self.equations())
