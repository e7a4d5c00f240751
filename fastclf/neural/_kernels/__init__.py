"""Compiled code of the neural networks.

layers     one layer's forward and backward pass
losses     the output layer's loss and gradient
update     the weights' gradient, and a step of SGD, momentum or Adam
batches    training on minibatches
online     training row by row
predict    a fitted network's outputs, and their rounding error
few_rows   the same outputs for a few rows, from the weights as they lie
recurrent  backpropagation through time, and prediction on sequences
sequences  padding and moments of sequences
fitness    the costs of a population
metrics    its confusion matrices, and the areas under its curves
breeding   selection, crossover and mutation
"""
