import argparse

from . import (
    bayes,
    choosing,
    cluster,
    cluster_svc,
    hopfield,
    large,
    linear,
    neighbors,
    neural,
    pictures,
    start_up,
    svm,
    tree,
)

FAMILIES = (
    linear,
    svm,
    neural,
    hopfield,
    neighbors,
    bayes,
    tree,
    choosing,
    large,
    cluster,
    cluster_svc,
    pictures,
    start_up,
)
FIGURES = {figure.__name__: figure for family in FAMILIES for figure in family.FIGURES}

parser = argparse.ArgumentParser(prog="python -m benchmarks.figures")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(FIGURES)}; all by default")
for name in parser.parse_args().names or FIGURES:
    print(f"\n{name}\n")
    for line in FIGURES[name]():
        print(line, flush=True)
