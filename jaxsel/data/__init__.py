"""Files to a table, and a table to a design."""
