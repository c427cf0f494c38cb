"""Lowers a PyTorch module by running its own code on tensors that have shapes and no data.

`calls` asks `runs` for one run for each path and state. `trace` sees each operator at the dispatcher, `plans`
works out once what it returns and does (from `shapes` and `rules`), and `recorder` makes the nodes. Where the
code asks for values, `values` computes constants, `questions` hands out unknown `numbers` for the data, and
`decisions` takes each answer in turn. `remains` finds what a call changed, and `state` puts it back.
"""
