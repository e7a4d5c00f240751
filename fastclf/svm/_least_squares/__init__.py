"""The least-squares support vector machine and the ridge classifiers: each is one linear system.

lssvc           LSSVC
ridge           RidgeClassifier
ridge_cv        RidgeClassifierCV
model           what those share
systems         the problem, and its primal and dual systems
linear_fits     the fits under the linear kernel: which system to solve
history         what those keep for `partial_fit`
wide            the primal system of wide rows, by conjugate gradients
refinement      mending the primal solution, where its sums have lost a column to rounding
drafts          the primal solution of dense rows, from sums in float32 or in bytes
wide_dual       the dual system of wide rows that are few
dual_gradients  the same by conjugate gradients, for sparse rows
positive        the linear problem with weights of at least 0
leave_one_out   each row's residual under the linear fit to the others
kernel_fits     the fits under a kernel (exact, Nyström, pruned), and their scores
rounding        how far float32 may have moved those scores
deflation       a change of basis that lets Nyström's method multiply in float32
groups          what a search's groups of candidates have in common, and their leave-one-out
linear_groups   those under the linear kernel, over `linear_paths`
linear_paths    the linear problem under many costs, from one set of sums or one Gram matrix
kernel_groups   those under another kernel, over `kernel_paths`
kernel_paths    the exact and Nyström fits under many costs
shifts          the dual systems of neighbouring costs, from one factor
products        the matrix products and copies between the main loops
_kernels        the compiled code
"""
