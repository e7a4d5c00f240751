"""The library's algorithms in plain NumPy: the tests' oracle, and the benchmarks' baseline.

Nothing here shares code with what it checks. It is private, trusts its input, and has only the
options that a test or a benchmark needs.
"""
