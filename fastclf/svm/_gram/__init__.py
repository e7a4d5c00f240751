"""Gram matrices K(x, z), which the machines and the feature maps share.

params         from an estimator's parameters to `KernelParams`
variance       the variance behind gamma="scale"
user_kernels   precomputed and callable kernels
layout         `GramLayout`: the origin, and the form that suits the rows
kernel_matrix  `KernelMatrix`: rows ready for blocks of Gram values, and their precision
locality       an order of the rows in which far blocks of values can be skipped
centres        `Centres`: whole Gram matrices of any rows with some fixed ones
stored         `StoredRows`: whole rows that are computed when first wanted, and kept
reuse          keeping a fitted model's layout from one prediction to the next
function       the public `gram`
_kernels       the compiled code
"""
