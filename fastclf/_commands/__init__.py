"""What `python -m fastclf` does.

demo        the models beside scikit-learn's, on the digits
precompile  filling the cache of kernels
"""
