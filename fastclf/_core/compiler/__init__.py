"""Numba's compiler, cut down to what kernels need, since a new user waits for it.

It is built from subclasses, so the user's own Numba code compiles as ever.

pipeline   the passes, from bytecode to machine code
inference  typing, with the answers remembered
lowering   from typed code to LLVM's, with the three below
arguments  passing an array or a tuple as one argument
indexing   `array[index]`
ranges     `for i in range(...)`
callees    the functions that kernels call, each compiled once
linking    optimising and assembling a kernel together with its callees
"""
