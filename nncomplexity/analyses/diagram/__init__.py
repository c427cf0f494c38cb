"""A network folded until it fits a page."""
