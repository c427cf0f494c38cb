"""Front ends lower a model to the neutral graph, and hold no cost arithmetic."""
