"""jaxsel beside its peers, on the same data and cores: ``python -m experiments.benchmark``."""
