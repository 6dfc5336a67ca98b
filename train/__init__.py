"""Data sets, training and evaluation: everything that makes a version of the weights."""
