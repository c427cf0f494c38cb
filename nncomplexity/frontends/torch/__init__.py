"""Lowers a PyTorch module by running its own code on tensors that have shapes and no data.

`model` drives one run. `trace` sees each operator at the dispatcher, `plans` works out once what a call
returns and what it does (from `shapes` and `rules`), and `values` computes the few values that the
module's code asks for. `state` puts back whatever that code changed.
"""
