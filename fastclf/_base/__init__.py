"""Python that every family shares.

constraints       what each constructor parameter may be
inputs            from the user's table to a matrix that a kernel can trust
columns           recording and comparing a table's columns
precision         the one rule for when float32 will do
sparse_interface  the class of sparse attributes and results
labels            class labels: their codes, matching predictions, holding out rows
multilabel        several labels a row: the matrix of tags, its sets, weights and predictions
weights           sample weights and class weights
label_checks      what a label may be
encoding          from many labels to classes and codes, by a hash table in `_kernels`
classifier        the base of every classifier, with its `score`
validation        the folds and the scorer of a model that cross-validates itself
sharing           how a search hands a group of candidates to their class
source            where rows come from: what an array, a large table and a cluster have in common
blocks            a large table or a memory map as such a source
queries           predicting and transforming those, a block at a time
table             dense numbers of any types and layout, read as floats where they lie
frames            the arrays behind a pandas or Polars frame, or an Arrow table
mapped            telling a memory map from an array, and loading its pages ahead
shuffling         a random order of many rows that reads them in runs
machine           the memory and the cores that this process may use
threads           from `n_jobs` to threads, for kernels and for Python tasks
slicing           cutting a job into slices, for memory and for Ctrl-C
memory            refusing a job that can't fit
progress          the bar that `verbose` shows
state             fitted state: atomic fits, and derived values that are never stored
stopping          counting epochs without improvement
mixing            parameter mixing: shards, and their mean
scores            linear scores; from scores to predictions and probabilities
scaling           standardised columns, where one learning rate can't serve them all
sums              partial sums: clearing them and adding them up, on all threads
classwise         sums over each class's rows: its weight, mean and variance
used_columns      the same for wide sparse rows, in only the columns that hold any value
centres           each row's distance from each class's centre
generative        classifiers that model each class: priors, batches, Bayes' rule
symmetric         symmetric matrices: summing them from rows, and Cholesky's method
byte_products     the same sums for bytes, exactly
grid              the same for floats that have at most 256 evenly spaced values
wide              what the solvers of wide rows share: the used columns, and a preconditioner
normal            conjugate gradients, for data too wide for such a matrix
"""
