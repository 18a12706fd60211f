"""A small simulated cohort, made by experiments/make_example.py. It describes no real people."""

from pathlib import Path


def example_path() -> Path:
    """The path of the example file.

    Its 400 rows have the outcome ``stroke`` (0 or 1) and its time ``years``. Age, blood pressure,
    smoking and diabetes raise the risk; the other columns do not.
    """
    return Path(__file__).with_name("cohort.csv")
