"""Typical methods papers, each from its design to the tables and figures that it would print."""
