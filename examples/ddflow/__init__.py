"""DDFlow (Liu, King, Lyu and Xu, AAAI 2019), from training to a contribution. See docs/ddflow.md."""
