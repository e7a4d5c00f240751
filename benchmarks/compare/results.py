"""The times and errors of one run, and the ratios that follow."""

import math
import time
from collections import defaultdict
from statistics import fmean

from ..case import OURS, REFERENCE, SERIAL
from ..cases import CASES
from ..measures import header, marked, row

LONG_SECONDS = 30
PATIENCE = 1.5  # with a slow peer, as a multiple of the fastest one's fit
_TITLES = "Case", "Phase", "Ours", "Fastest peer", "NumPy", "One core", "Error: ours, peer"


class Results:
    def __init__(self):
        self._best = defaultdict(lambda: math.inf)
        self.errors = defaultdict(lambda: defaultdict(list))
        self.objectives = defaultdict(dict)
        self._starts, self._rounds = {}, {}
        self.ended = set()  # a case's name and a slow peer
        self.limits = None  # of the machine
        self.costs = {}  # for a case's name and a phase: our peak megabytes, and the work it needs

    def record(self, case, phase, contender, seconds):
        key = case.name, phase, contender
        self._best[key] = min(self._best[key], seconds)

    def record_limits(self, limits):
        """Keep the best, since one that was measured beside a busy thread would flatter us."""
        self.limits = limits.best_with(self.limits or limits)

    def may_begin(self, case, seed):
        """Whether a round runs, for all contenders alike. None does once a case took long.

        A case with a baseline has them all, since its margin is that of a mean over the seeds.
        """
        if (case.name, seed) not in self._rounds:
            spent = time.monotonic() - self._starts.setdefault(case.name, time.monotonic())
            self._rounds[case.name, seed] = spent < LONG_SECONDS or bool(case.baseline)
        return self._rounds[case.name, seed]

    def patience(self, case):
        """The seconds after which a slow peer can't be the fastest. Infinite if none has run."""
        return PATIENCE * self._fastest_peer(case, "fit")[0]

    def is_far_behind(self, case, contender):
        """Whether more rounds can't matter: a slow job, three times behind the fastest peer."""
        times = {phase: self._best[case.name, phase, contender] for phase in case.targets}
        is_error_held = case.is_seeded and not (case.baseline and contender == REFERENCE)
        return (case.name, contender) in self.ended or (
            contender not in (OURS, SERIAL)
            and not is_error_held
            and REFERENCE not in case.peers
            and 2 < sum(times.values()) < math.inf
            and all(
                contender == REFERENCE
                or not self._counts(case, contender)
                or seconds > 3 * self._fastest_peer(case, phase)[0]
                for phase, seconds in times.items()
            )
        )

    def absent_peers(self, cases):
        timed = {key[2] for key, seconds in self._best.items() if seconds < math.inf}
        timed |= {peer for _, peer in self.ended}
        return sorted({peer for case in cases for peer in case.peers | case.bystanders} - timed)

    def table(self, cases=CASES):
        yield header(*_TITLES, "Peak", "Of the limit")
        for case in cases:
            for phase in case.targets:
                if (ours := self._best[case.name, phase, OURS]) < math.inf:
                    ratios = self._comparisons(case, phase, ours)
                    cells = *ratios, self._errors(case, phase), *self._costs(case, phase, ours)
                    yield row(case.name, phase, f"{ours:.3g} s", *cells)

    def ended_peers(self, cases):
        for peer in sorted({peer for _, peer in self.ended}):
            names = ", ".join(case.name for case in cases if (case.name, peer) in self.ended)
            yield f"\n{peer} was ended at {PATIENCE} times the fastest peer's fit on {names}."

    def bystanders_table(self, cases):
        """Every library's time over ours in each phase, for the cases that show more than peers."""
        if cases := [case for case in cases if case.baseline]:
            yield "\n" + header("Case", "Library", "Its time over ours, by phase", "Error")
        for case in cases:
            for name in sorted(self.errors[case.name].keys() & (case.peers | case.bystanders)):
                times = (
                    (self._best[case.name, own, who] for who in (name, OURS))
                    for own in case.targets
                )
                ratios = ", ".join(f"{theirs / ours:,.1f}×" for theirs, ours in times)
                yield row(case.name, name, ratios, f"{fmean(self.errors[case.name][name]):.4f}")

    def _fastest_peer(self, case, phase):
        peers = [peer for peer in case.peers if self._counts(case, peer)]
        return min((self._best[case.name, phase, peer], peer) for peer in peers or case.peers)

    def _counts(self, case, peer):
        """Whether its objective and its error came close enough, as far as they are known."""
        found, errors = self.objectives[case.name], self.errors[case.name]
        if errors.keys() >= {peer, case.baseline}:
            return fmean(errors[peer]) <= fmean(errors[case.baseline]) + case.margin
        return peer not in found or found[peer] / min(found.values()) - 1 <= case.objective_margin

    def _comparisons(self, case, phase, ours):
        peer, target = self._fastest_peer(case, phase)[1], case.targets[phase] or 0
        for contender, suffix, least in [
            (peer, f" {peer}" + f" ({target:g}×)" * bool(target), target),
            (REFERENCE, "", 0),
            (SERIAL, "", 0),
        ]:
            ratio = self._best[case.name, phase, contender] / ours
            text = f"{ratio:.{2 if ratio < 3 else 1}f}×{suffix}"
            is_loss = ratio < 1 and contender != SERIAL
            yield marked(text, is_loss=is_loss, is_miss=ratio < least) if ratio < math.inf else "-"

    def _errors(self, case, phase):
        if phase != next(iter(case.targets)):
            return ""
        known, peer = self.errors[case.name], self._fastest_peer(case, phase)[1]
        errors = ", ".join(f"{fmean(known[name]):.4f}" for name in (OURS, peer) if name in known)
        if OURS in (objectives := self.objectives[case.name]) and peer in objectives:
            errors += f"; objective {objectives[OURS] / objectives[peer] - 1:+.0e}"
        return errors

    def _costs(self, case, phase, ours):
        megabytes, need = self.costs[case.name, phase]
        (share, limit), target = need.share(ours, self.limits), case.shares.get(phase, 0)
        text = f"{share:.0%} {limit}" + f" ({target:.0%})" * bool(target)
        return f"{megabytes:,.{0 if megabytes > 10 else 1}f} MB", marked(
            text, is_miss=share < target
        )


RESULTS = Results()
