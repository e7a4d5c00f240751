"""Models that follow from sums over the rows, which a search takes once for many candidates."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

from .._base.generative import Generative
from .._base.sharing import Fitted, Fold, Sharing
from .._base.source import LocalSource, RowSource


class Summed(Generative):
    """The base class. A subclass takes its sums in `_sum`, and never writes into them."""

    _after_sums: ClassVar[tuple[str, ...]]  # the parameters that act once the sums are taken

    def _sum(self, source: RowSource) -> Any:
        """Read the rows."""
        raise NotImplementedError

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        """Do as any `Generative`, but read no rows if their `sums` are given."""
        raise NotImplementedError

    def _form_of_sums(self, source: LocalSource) -> Hashable:
        """Return what two candidates must agree on, for one's sums to serve the other."""
        return None

    @property
    def _regularisation(self) -> float:
        """Sums that are precise enough for a model are so for any that has more of this."""
        return 0.0

    def _sharing(self) -> Sharing | None:
        return Sharing(self._after_sums, "each fold's sums", _fit_fold)


def _fit_fold(candidates: list[Summed], fold: Fold) -> Iterator[Fitted]:
    opened, by_form = copy.copy(candidates[0]), defaultdict(list)
    source = opened._begin(fold.X, fold.y, fold.sample_weight)
    for number, candidate in sorted(enumerate(candidates), key=lambda own: own[1]._regularisation):
        by_form[candidate._form_of_sums(source)].append(number)
    for numbers in by_form.values():
        sums = None
        for number in numbers:
            model = copy.copy(opened)
            model.__dict__ |= vars(candidates[number])
            sums = model._sum(source) if sums is None else sums
            try:
                model._learn(source, is_first=True, sums=sums)
            except (ValueError, NotImplementedError):  # which its own fit will report
                continue
            yield Fitted(number, model)
