"""`watch`: from a running script to a report.

An `order` reaches each of the script's processes through the environment and `startup`. There a `session`
follows PyTorch, `tally` counts each kind of call, and the results go to a `journal`. When the script has
ended, `summing` makes one report of all journals.
"""
