"""The lasso and its relatives: one path solver, and the ways to choose a point on its path."""
