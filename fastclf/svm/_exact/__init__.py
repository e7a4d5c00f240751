"""The exact support vector machines: LIBSVM's dual problem, for each pair of classes or for one.

svc, nu_svc      the classifiers
classifier       their base: pairs of classes, the vote and probabilities
one_class        the outlier detector
machine          the base of all three: the kernel, the support vectors and their decisions
training         a fit's set-up: each row's cost, the kernel matrix and the order of its rows
budget           the size of the cache, where the user names none
reserve          the rows that a stream keeps beside its support vectors
one_vs_one       `fit_one_vs_one`: all pairs of classes, drafted in float32 and finished in float64
pair_options     what the next two are told
small_pairs      pairs of small classes, in compiled batches
large_pairs      the other pairs, through the solver
medium_pairs     many of those that are only a little larger, several in one compiled call
schedule         which pairs run together, and with what share of the threads and the cache
nu_pair          one such pair under ν, and what it gets where that leaves no margin
boundary         the detector's problem, and where its boundary goes
fixed_sum        what those two share: a start from a sample, and a `tol` that follows the solution
problem          one dual problem, in LIBSVM's general form, and its solution
solver           its solver, by SMO on working sets
shrinking        which variables that works on: a sample first, and then those that may yet move
driver           its calls of the compiled steps, and how exact their sums must be
work             the Gram values done and to come, for the progress bar and the deadline
workspace        the solver's memory
cache            the cache of Gram rows, which the solver's caller owns
ill_conditioned  when SMO hands a problem over to the next two
low_rank         explicit features: the rows, or a Cholesky factor of their Gram matrix
interior_point   Mehrotra's method on those
rounding         the bound that says where float32 Gram values suffice
refinement       where they don't: the check in float64 of the variables near a violation
dual_coef        the pairs' solutions, in LIBSVM's layout of `dual_coef_`
search           a search's candidates on stored Gram rows: precision, memory, and who goes where
fold_table       its rows as the columns of one Gram matrix, and each fold's place among them
path             `SVC` along rising costs, by SMO on an active set
probability      Platt scaling on held-out decisions, and pairwise coupling
decision         the routes to a fitted model's decisions
_kernels         the compiled code: the solver's three steps, its loop, batches, and prediction

`fastclf.distributed._svc` runs the same solver on a cluster, with a driver and a cache of its own.
"""
