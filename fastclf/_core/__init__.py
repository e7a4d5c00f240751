"""Compiled code that every family shares. It knows NumPy and Numba, and no estimator.

jit       the decorators that compile a function, and their flags
compiler  Numba's compiler, cut down to what kernels need
files     writing a file atomically
cache     machine code kept on disk between processes
cache_files  that cache's files and folders
sources   the source code that decides a kernel's machine code
parallel  one kernel on many threads
pool      those threads, and how jobs reach them
levels    the instruction sets that kernels are compiled for
cpu       this process's level, and its vector unit
target    LLVM's code generator for that level
simd      a vector type for kernels: loads, stores, arithmetic
vmath     exp, log, logistic and tanh on vectors
random    random numbers that depend only on a key and a counter; hashing
words     bytes packed four or two to a word, and their exact products
tile      the register tile, the engine of every matrix product
rows      operations on one row of a dense or CSR matrix
transposing  the transpose of a small block
converting   numbers of any type, read as floats
widening  a table of any types and layout, read into rows of floats
scan      single passes over all rows: finiteness, norms, largest scores
affine    linear scores
sums      clearing sums, and adding up those of the chunks
classwise rows sorted by class, and each class's sums
centres   distances from the classes' centres
scatter   sums of outer products
byte_scatter  the same for rows of bytes, exactly
cholesky  the factor of a symmetric matrix, in place
triangular  solving with that factor, and inverting it
normal    products with the matrix of the normal equations, which is never built
"""
