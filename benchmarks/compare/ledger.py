"""The times and errors of one run, and the ratios that follow."""

import math
from collections import defaultdict
from statistics import fmean

import llvmlite.binding
from threadpoolctl import threadpool_info

from fastclf._base.threads import thread_count

from ..cases import CASES, OURS, REFERENCE, SERIAL


def machine():
    libraries = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = sorted({f"{pool['internal_api']} {pool.get('architecture')}" for pool in libraries})
    cpu = llvmlite.binding.get_host_cpu_name()
    return f"CPU: {cpu}, {thread_count(None)} cores. BLAS kernel: {', '.join(blas)}."


class Ledger:
    def __init__(self):
        self._best = defaultdict(lambda: math.inf)
        self.errors = defaultdict(lambda: defaultdict(list))
        self.objectives = defaultdict(dict)

    def record(self, case, phase, contender, seconds):
        key = case.name, phase, contender
        self._best[key] = min(self._best[key], seconds)

    def is_out_of_the_race(self, case, contender):
        """Whether more rounds can't matter: a slow job, three times behind the fastest peer."""
        times = {phase: self._best[case.name, phase, contender] for phase in case.targets}
        return (
            contender not in (OURS, SERIAL)
            and not case.is_seeded
            and REFERENCE not in case.peers
            and 2 < sum(times.values()) < math.inf
            and all(
                contender == REFERENCE or seconds > 3 * self._fastest_peer(case, phase)[0]
                for phase, seconds in times.items()
            )
        )

    def table(self):
        yield "| Case | Phase | Ours | Fastest peer | One core | NumPy | Error: ours, peer |"
        yield "|---|---|---|---|---|---|---|"
        for case in CASES:
            for phase in case.targets:
                if self._best[case.name, phase, OURS] < math.inf:
                    yield "| " + " | ".join(self._cells(case, phase)) + " |"

    def _fastest_peer(self, case, phase):
        return min((self._best[case.name, phase, peer], peer) for peer in case.peers)

    def _cells(self, case, phase):
        ours, peer = self._best[case.name, phase, OURS], self._fastest_peer(case, phase)[1]

        def ratio(contender):
            seconds = self._best[case.name, phase, contender]
            return f"{seconds / ours:.1f}×" if seconds < math.inf else "-"

        known, target = self.errors[case.name], case.targets[phase]
        errors = ", ".join(f"{fmean(known[name]):.4f}" for name in (OURS, peer) if name in known)
        if OURS in (objectives := self.objectives[case.name]) and peer in objectives:
            errors += f"; objective {objectives[OURS] / objectives[peer] - 1:+.0e}"
        against = f"{ratio(peer)} {peer}" + (f" ({target:g}×)" if target else "")
        return (
            case.name,
            phase,
            f"{ours:.3g} s",
            against,
            ratio(SERIAL),
            ratio(REFERENCE),
            errors if phase == next(iter(case.targets)) else "",
        )
