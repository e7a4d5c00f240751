"""The compiled parts of the exact machine. `solver` states the problem that they solve.

state     the variables, the working set and the solver's status
select    step 1: select the working set
solve     step 2: solve it by SMO. This is where a pair of variables is picked
update    step 3: update the gradient, through the row cache
loop      the loop over those three
survey    the intercept, and what shrinking needs to know of the variables
pairs     the order of the pairs of classes, and what is kept of each
decision  prediction: each pair's decision, and the vote

small_pairs  whole pairs of small classes, by the SMO of step 2
small_nu     the same under ν
medium_pairs one class against several others in turn, by the loop
path         pairs along rising costs, on stored rows
active_set   their active variables' own Gram matrix, and SMO on that
held_out     their decisions on a fold's test rows
probability  a pair's folds and sigmoid, and the coupling of all pairs

Each step can be called from Python too. Only the third knows the form of the rows.
"""
