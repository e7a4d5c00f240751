"""What `python -m fastclf` does.

demo        the models beside scikit-learn's, on the digits
precompile  filling the cache of kernels, on all cores
workers     the processes that do that
jobs        what they run: fits, searches and predictions
routes      the parameters and sizes that reach each model's kernels
samples     made-up tables
"""
