"""What devsim uses of torch and Numba beyond their public interfaces. Look here first when either changes.

One file for each, so that neither library loads the other.
"""
