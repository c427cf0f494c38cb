"""Follows the positions of a picture through the graph. Geometry, borders and line buffers share this."""
