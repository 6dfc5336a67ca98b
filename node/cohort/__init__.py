"""Analyses any number of files with no server and no database, for `pleura segment` and the Python API.

`search` finds the cases in the inputs, and `pipeline` reads each one while the networks run on the one before. `ct` and
`pictures` are the two methods of analysis. `run` saves the results, notes them in the `journal` so that a later run can
skip them, and lists them in a `table` and on a `page`.
"""
