"""Reads the masks that other programs drew: what their names mean, and where they lie on a scan's grid.

The node reads a reader's corrections with it, and `pleura data import` the labels of a data set.
"""
