"""Simulate the example file that ships with jaxsel.

python experiments/make_example.py jaxsel/data/examples/cohort.csv
"""

import sys

import numpy as np
import pandas as pd

N = 400
rng = np.random.default_rng(7)
age = rng.normal(62, 9, N)
bmi = rng.normal(27, 4, N)
frame = pd.DataFrame(
    {
        "age": age.round().astype(int),
        "sex": rng.choice(["female", "male"], N),
        "smoking": rng.choice(["never", "former", "current"], N, p=[0.5, 0.3, 0.2]),
        "sbp": (135 + 0.6 * (age - 62) + 1.2 * (bmi - 27) + rng.normal(0, 14, N))
        .round()
        .astype(int),
        "bmi": bmi.round(1),
        "diabetes": (rng.logistic(size=N) < -1.4 + 0.15 * (bmi - 27)).astype(int),
        "cholesterol": rng.normal(5.4, 1, N).round(1),
        "statin": (rng.random(N) < 0.3).astype(int),
    }
)
risk = 0.05 * (frame["age"] - 62) + 0.02 * (frame["sbp"] - 135) + 0.6 * frame["diabetes"]
risk += frame["smoking"].map({"never": 0.0, "former": 0.3, "current": 0.9})
onset, end = rng.exponential(28 / np.exp(risk)), rng.uniform(6, 12, N)
frame["years"] = np.minimum(onset, end).round(2).clip(0.01)
frame["stroke"] = (onset <= end).astype(int)
frame.loc[rng.choice(N, 6, replace=False), "cholesterol"] = np.nan
frame.to_csv(sys.argv[1], index=False, lineterminator="\n")
