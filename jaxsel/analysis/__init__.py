"""Data frames in, tables out: the analyses of a user's own data."""
