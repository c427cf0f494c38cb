"""What one call of a model covers, and so what its MACs are divided by (docs/geometry.md).

Each step is a function of the one before: `inputs` and `survey` find the axes that follow the picture,
`planes` finds the pictures among them, `by_planes` or `by_samples` settles the reading or names the options
that would, and `coverage` sizes the call. `placement` runs the steps.
"""
