"""Which candidates share a fit or a pipeline's earlier steps, and the tasks that follow."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from numbers import Number
from typing import Any, NamedTuple, TypeVar

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags

from .._base.constraints import ParameterError, check_parameters
from .._base.sharing import Sharing
from .._base.state import is_ours

Item = TypeVar("Item")


class Candidate(NamedTuple):
    """One setting of the parameters."""

    number: int
    parameters: dict[str, Any]
    estimator: Any  # unfitted, with those parameters

    @classmethod
    def of(cls, number: int, parameters: dict[str, Any], base: Any) -> "Candidate":
        return cls(number, parameters, clone(base).set_params(**clone(parameters, safe=False)))

    @property
    def is_pipeline(self) -> bool:
        """Whether it has a last step that can be fitted apart. A subclass may do anything."""
        steps = self.estimator.steps if type(self.estimator) is Pipeline else None
        return bool(steps and hasattr(steps[-1][1], "fit"))

    @property
    def is_pairwise(self) -> bool:
        """Whether it takes precomputed values between rows."""
        return get_tags(self.estimator).input_tags.pairwise

    @property
    def last(self) -> Any:
        """The last step, or else the whole estimator."""
        return self.estimator.steps[-1][1] if self.is_pipeline else self.estimator

    @property
    def prefix(self) -> str:
        """What the names of the last step's parameters begin with."""
        return f"{self.estimator.steps[-1][0]}__" if self.is_pipeline else ""

    @property
    def sharing(self) -> Sharing | None:
        if not (is_ours(self.last) and hasattr(self.last, "_sharing")):
            return None
        try:
            check_parameters(self.last)
        except ParameterError:  # which its own fit will report
            return None
        return self.last._sharing()


class Group(NamedTuple):
    """Candidates that are fitted together, or a single one that shares nothing."""

    candidates: list[Candidate]
    sharing: Sharing | None


class Task(NamedTuple):
    """Some groups with the same earlier steps on one split, or one group across splits."""

    groups: list[Group]
    splits: list[int]

    @property
    def candidates(self) -> list[Candidate]:
        return [own for group in self.groups for own in group.candidates]

    @property
    def spans_folds(self) -> bool:
        return len(self.splits) > 1


def seed_unseeded(candidates: list[Candidate]) -> None:
    """Draw one seed for our models that have none, since threads would draw in any order."""
    models = [own.last for own in candidates if is_ours(own.last)]
    if unseeded := [own for own in models if getattr(own, "random_state", 0) is None]:
        seed = int(check_random_state(None).randint(2**31 - 1))
        for model in unseeded:
            model.random_state = seed


def plan_tasks(
    candidates: list[Candidate], n_splits: int, *, spans_folds: bool, routes_metadata: bool
) -> list[Task]:
    """Return the tasks that fit each candidate on each split, with those across splits first."""
    across, within = [], []
    for alike in _grouped(candidates, lambda own: _key_of_earlier_steps(own, routes_metadata)):
        groups = []
        for members in _grouped(alike, _key_of_group):
            group = Group(members, members[0].sharing)
            if spans_folds and _fits_all_folds(group):
                across.append(Task([group], list(range(n_splits))))
            else:
                groups.append(group)
        within += [Task(groups, [split]) for split in range(n_splits) if groups]
    return across + within


def cut_for(n_workers: int, tasks: list[Task]) -> list[Task]:
    """Give up the least sharing that leaves enough tasks for workers with no memory in common."""
    # Tasks differ in length, so a worker needs several: the more, the less a cut gives up.
    for cut, n_each in (_by_group, 4), (_by_first_parameter, 2), (_by_split, 2):
        n_parts = math.ceil(n_each * n_workers / len(tasks))
        tasks = [part for task in tasks for part in cut(task, n_parts)]
    return tasks


def _by_group(task: Task, n_parts: int) -> list[Task]:
    if not task.candidates[0].is_pipeline:  # then the groups have nothing in common
        n_parts = len(task.groups)
    return [task._replace(groups=own) for own in _dealt(task.groups, n_parts)]


def _by_first_parameter(task: Task, n_parts: int) -> list[Task]:
    (candidates, sharing), *others = task.groups
    if others or sharing is None or len(sharing.parameters) < 2:
        return [task]
    name = sharing.parameters[0]
    alike = _grouped(candidates, lambda own: _key_of_value(getattr(own.last, name)))
    return [
        task._replace(groups=[Group([own for members in part for own in members], sharing)])
        for part in _dealt(alike, n_parts)
    ]


def _by_split(task: Task, n_parts: int) -> list[Task]:
    return [task._replace(splits=own) for own in _dealt(task.splits, n_parts)]


def _dealt(items: list[Item], n_parts: int) -> list[list[Item]]:
    return [items[first::n_parts] for first in range(min(n_parts, len(items)))]


def _fits_all_folds(group: Group) -> bool:
    first = group.candidates[0]
    is_bare = not first.is_pipeline and not first.is_pairwise
    return is_bare and group.sharing is not None and group.sharing.fit_folds is not None


def _key_of_earlier_steps(candidate: Candidate, routes_metadata: bool) -> Hashable:
    """Return what decides the rows that the last step gets, and the metadata that comes along."""
    names = [
        name
        for name, value in candidate.parameters.items()
        if candidate.prefix not in ("", name.partition("__")[0] + "__")
        or (routes_metadata and hasattr(value, "get_metadata_routing"))
    ]
    return candidate.prefix, candidate.is_pairwise, _key_of(candidate, names)


def _key_of_group(candidate: Candidate) -> Hashable:
    if (sharing := candidate.sharing) is None:
        return candidate.number
    shared = {candidate.prefix + name for name in sharing.parameters}
    return sharing.parameters, _key_of(candidate, candidate.parameters.keys() - shared)


def _key_of(candidate: Candidate, names: Iterable[str]) -> Hashable:
    return frozenset((name, _key_of_value(candidate.parameters[name])) for name in names)


def _key_of_value(value: Any) -> Hashable:
    """A grid repeats the very same objects. And 1 isn't 1.0, as `max_features` shows."""
    if isinstance(value, tuple):
        return tuple(map(_key_of_value, value))
    return (type(value), value) if isinstance(value, str | Number) else id(value)


def _grouped(items: list[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
