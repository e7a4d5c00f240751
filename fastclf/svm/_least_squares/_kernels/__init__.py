"""The compiled parts of the least-squares machine.

sums          the right-hand sides and the matrix of the normal equations
gradients     the steps of conjugate gradients
substitution  solving with a factor that is used many times
product       matrix products, and the copies that feed them
"""
