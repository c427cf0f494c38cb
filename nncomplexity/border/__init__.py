"""Padding, the receptive field, and whether blocks give the output of a whole picture."""
