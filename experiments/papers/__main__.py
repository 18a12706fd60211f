"""python -m experiments.papers [NAME ...]: LaTeX tables and PDF figures, in results/."""

import sys
from pathlib import Path

import jaxsel
from experiments.papers import new_estimator

HERE = Path(__file__).parent
#: Each study, and the measures that its paper would show.
PAPERS = {
    "neutral": (
        HERE / "neutral.toml",
        ["true_positive_rate", "false_positive_rate", "prediction_predictor_error"],
    ),
    "events_per_variable": (
        HERE / "events_per_variable.toml",
        ["bias:b1", "coverage:b1", "prediction_calibration_slope"],
    ),
    "confounders": (
        HERE / "confounders.toml",
        ["bias:treated", "rmse:treated", "coverage:treated"],
    ),
    "new_estimator": (new_estimator.STUDY, ["prediction_predictor_error", "largest_error"]),
    "bootstrap_coverage": (HERE / "bootstrap_coverage.toml", ["coverage:x1", "width:x1"]),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PAPERS:
        (study, measures), out = PAPERS[name], Path("results", name)
        result = jaxsel.run(study, out=out).view(measures)
        print(result, end="\n\n")
        result.save_figures(out / "figures")
        (out / "tables.tex").write_text(result.to_latex(), encoding="utf-8")
