"""What one call of a model covers, and so what its MACs are divided by."""
