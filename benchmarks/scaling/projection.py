"""A job's projected time on many workers, and where it goes."""

from typing import NamedTuple

import numpy as np

from .costs import Costs
from .record import CLOSE, END, ENTER, LEAVE, LOOP, record
from .replay import replay, steps_of

_CACHE_BYTES = 2**25  # a kernel that is handed no more than this isn't held up by memory
_SHOWN = 14


class Part(NamedTuple):
    seconds: float  # projected
    work: float
    name: str


class Projection(NamedTuple):
    n_workers: int
    work: float  # the seconds on one thread, deciding as for many
    serial: float  # those of them that are outside all loops and tasks, or in Python
    seconds: float
    parts: list[Part]  # the longest first

    @property
    def serial_share(self):
        return self.serial / self.work

    def scaled(self, factor):
        """The same on a machine that takes `factor` times as long."""
        work, serial, seconds = (factor * own for own in (self.work, self.serial, self.seconds))
        parts = [Part(factor * own.seconds, factor * own.work, own.name) for own in self.parts]
        return Projection(self.n_workers, work, serial, seconds, parts)

    def __str__(self):
        lines = [
            f"Work {self.work:.4g} s, {self.serial_share:.1%} serial. Projected on "
            f"{self.n_workers} workers: {self.seconds:.4g} s, or {self.work / self.seconds:.1f}×.",
            "projected    work",
        ]
        for part in self.parts[:_SHOWN]:
            lines.append(
                f"{part.seconds / self.seconds:9.1%} {part.work / self.work:7.1%}  {part.name}"
            )
        return "\n".join(lines)


def project(job, n_workers, costs=None):
    """Record `job`, whose kernels must be warm and whose `n_jobs` must be None, and replay it."""
    return projection_of(record(job, n_workers), n_workers, costs or Costs())


def projection_of(recorded, n_workers, costs):
    events, steps = recorded.events, steps_of(recorded.events)
    shares = replay(events, steps, _traffic(events, steps, costs), n_workers, costs)
    work, serial = steps.seconds.sum(), steps.seconds[steps.is_serial].sum()
    return Projection(n_workers, work, serial, shares.sum(), _parts(recorded, steps, shares))


def _traffic(events, steps, costs):
    """A kernel is taken to read all that it is handed, as far as one core could in its time."""
    entries, clock = np.flatnonzero(events["kind"] == ENTER), steps.seconds.cumsum()
    exits = np.flatnonzero(events["kind"] == LEAVE)[: len(entries)]
    handed, traffic = events["size"][entries], np.zeros(len(events))
    most = (clock[exits] - clock[entries]) * costs.core_bandwidth
    traffic[entries] = np.minimum(handed, most) * (handed > _CACHE_BYTES)
    return traffic


def _parts(recorded, steps, shares):
    """Group the steps by their loop, or else their kernel, or the kernel that they lead up to."""
    kinds, sites = recorded.events["kind"], recorded.events["site"]
    entries = np.flatnonzero(kinds == ENTER)
    names = [*recorded.sites, ("", "the end")]
    site_after = np.append(sites[entries], len(names) - 1)
    upcoming = entries.searchsorted(np.arange(len(kinds)))
    site = site_after[upcoming - ~steps.is_python]
    is_loop = ~steps.is_python & (kinds[steps.opener] == LOOP)
    addresses = np.unique(sites[kinds == LOOP])
    role = np.where(is_loop, 2 + addresses.searchsorted(sites[steps.opener]), steps.is_python)
    groups, n_roles = site * (len(addresses) + 2) + role, len(addresses) + 2

    seconds, work, n_chunks, n_loops = (
        np.bincount(groups, own) for own in (shares, steps.seconds, kinds == END, kinds == CLOSE)
    )
    parts = []
    for group in np.flatnonzero(work):
        kernel, line = names[group // n_roles]
        name = [f"serial in {kernel}, {line}", f"Python before {line}", ""][min(group % n_roles, 2)]
        loops = (
            f"{n_loops[group]:.0f} loops of {n_chunks[group] / max(1, n_loops[group]):.0f} chunks"
        )
        parts.append(Part(seconds[group], work[group], name or f"{loops} in {kernel}, {line}"))
    return sorted(parts, reverse=True)
