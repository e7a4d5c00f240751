import argparse

from . import hopfield, neural, svm

FIGURES = {figure.__name__: figure for figure in (*svm.FIGURES, *neural.FIGURES, *hopfield.FIGURES)}

parser = argparse.ArgumentParser(prog="python -m benchmarks.figures")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(FIGURES)}; all by default")
for name in parser.parse_args().names or FIGURES:
    print(f"\n{name}\n")
    for line in FIGURES[name]():
        print(line, flush=True)
