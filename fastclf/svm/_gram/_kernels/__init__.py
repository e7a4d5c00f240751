"""The compiled Gram code.

blocks          a block of Gram values, for each form of dense rows
inverted_index  the same for sparse rows
rough_sums      weighted sums of RBF values, quickly and for a draft
boxes           bounding boxes of neighbouring rows, and the order that makes them small
matrix          whole Gram matrices
bands           bands of them
moments         the rows' mean, and their squared distances from a centre
checksum        telling whether an array has been edited
"""
