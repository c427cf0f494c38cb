"""Follows a script that runs on real tensors.

`observer` writes each PyTorch function that the script calls on a `tape`, and `stack` says which call and
which module it belongs to. `replay` lowers a tape with the ordinary tracer, and `native` notices work that
no tape can hold. Equal tapes are lowered once, so a long sequence costs little more than its first frames.
"""
