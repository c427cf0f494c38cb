"""One file for each job. The command line and Python both call these."""
