"""Converting a model to scikit-learn's own classes.

convert     to_sklearn, and the table of what converts
copying     copying any composite with some parts replaced, and finding the rows that each gets
parameters  from our parameters to an unfitted counterpart
searches    the same for a search's grid
conversion  one model beside its counterpart, and what differs between them
check       comparing the two on a few rows
private     all that scikit-learn doesn't publish

linear, svm, neural, neighbors, bayes and tree each copy their family's fitted state.
"""
