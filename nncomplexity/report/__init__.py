"""Every stored schema, and the table of figures."""
