"""Stochastic search variable selection: its priors, NumPyro model and exact sampler."""
