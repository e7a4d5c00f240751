"""The compiled parts of logistic regression.

softmax   the rows' losses and slopes, from their scores
passes    one pass over the rows: for the loss and its gradient, or for the probabilities
sampling  the rows that a Hessian is summed from
gram      products with the Gram matrix of sparse rows
"""
