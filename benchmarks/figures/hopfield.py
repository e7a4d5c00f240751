from pathlib import Path

import numpy as np

from fastclf import HopfieldClassifier, HopfieldNetwork

from ..cases import DIGITS
from ..datasets import Patterns
from ..measures import header, row

_STATED = {"hebb": 100, "storkey": 200, "pseudo_inverse": 400, "dense": 10000}
_PICTURE = Path(__file__).parents[2] / "docs" / "capacity.svg"


def _wrong_bits(rule, n_patterns, n_probes):
    patterns, _, probes, truths = Patterns(None, n_patterns, 1000, 2).load()
    trace = HopfieldNetwork(rule).fit(patterns).recall_trace(probes[:n_probes])
    return np.mean(trace.states != truths[:n_probes])


def hopfield_rules():
    X, y, *test = DIGITS.load()
    yield header("`rule`", "Patterns", "Bits wrong", "`HopfieldClassifier` on digits")
    for rule, n_patterns in _STATED.items():
        accuracy = HopfieldClassifier(rule).fit(X, y).score(*test)
        wrong = _wrong_bits(rule, n_patterns, 1000)
        yield row(f'`"{rule}"`', f"{n_patterns:,}", f"{wrong:.2%}", f"{accuracy:.1%}")


def hopfield_capacity():
    """Redraws the docs' picture."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    loads = np.geomspace(0.05, 10, 70)
    axes = Figure((7, 3.4), layout="constrained").subplots()
    for rule in _STATED:
        shown = loads[loads < (np.inf if rule == "dense" else 1)]
        wrong = np.array([_wrong_bits(rule, round(1000 * load), 200) for load in shown])
        axes.semilogx(shown, 100 * wrong, marker=".", label=rule)
        yield f"{rule}: at most 1% wrong up to {shown[wrong <= 0.01].max():.3f} patterns a unit"
    axes.axvline(0.138, color="grey", linestyle=":", label="0.138")
    ticks = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set(xlabel="Stored patterns a unit", ylabel="Bits wrong after recall (%)")
    axes.legend()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        axes.figure.savefig(_PICTURE, metadata={"Date": None, "Creator": None})


FIGURES = hopfield_rules, hopfield_capacity
