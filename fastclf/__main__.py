"""The demo: fastclf's models beside scikit-learn's, on its bundled digits."""

import argparse

from ._core import levels


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastclf", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--all", action="store_true", help="run every model, not just three")
    choice.add_argument(
        "--precompile",
        nargs="*",
        metavar="MODEL",
        help="fill the cache of compiled kernels, and exit: for all models, for those named, or "
        "for the predictions of files from fastclf.save",
    )
    parser.add_argument(
        "--cpu",
        action="append",
        choices=[level.name for level in levels.known()],
        help="precompile for this level of CPU, and not for this machine's. It may be repeated.",
    )
    parser.add_argument(
        "--trusted",
        action="append",
        metavar="NAME",
        help="a class or function of your own that a file may import and call, as in fastclf.load",
    )
    options = parser.parse_args()
    if options.precompile is not None:
        from ._commands import precompile

        precompile.run(options.precompile, options.cpu or [], options.trusted or [])
    elif options.cpu or options.trusted:
        parser.error("--cpu and --trusted go with --precompile")
    else:
        from ._commands import demo

        demo.run(everything=options.all)


if __name__ == "__main__":
    main()
