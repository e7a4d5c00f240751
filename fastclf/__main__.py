"""The demo: fastclf's models beside scikit-learn's, on its bundled digits."""

import argparse

from ._commands import demo, precompile


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastclf", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--all", action="store_true", help="run every model, not just three")
    choice.add_argument(
        "--precompile", action="store_true", help="fill the cache of compiled kernels, and exit"
    )
    options = parser.parse_args()
    if options.precompile:
        precompile.run()
    else:
        demo.run(everything=options.all)


if __name__ == "__main__":
    main()
