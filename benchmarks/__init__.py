"""One table of cases, raced against peers and tracked from commit to commit.

cases       the table, and in case each kind of its rows
searches    a second table, of grid searches
datasets    their data, and in generated the large sets
forks       running a job in a process that can be ended
peers       contenders that need wrapping, as do torch_peers and maps
machine     the most that this machine can compute and read
work        how much of that each algorithm needs
scaling     a job's projected time on many cores
compare     the comparisons, for pytest-benchmark
scoreboard  `python -m benchmarks`, which writes docs/benchmarks.md and the README's chart
history     the benchmarks of asv
figures     the figures on the docs' other pages
"""
