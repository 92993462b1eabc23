"""The test scores of Visentin et al. (2026), as means of four starts, for the report to show."""

VARIANTS = ("reference", "as-is", "partial", "full")
SCORES = {
    ("smnist", 6): (65.88, 43.28, 59.99, 64.03),
    ("smnist", 9): (68.66, 42.07, 61.86, 66.78),
    ("smnist", 12): (70.51, 52.63, 62.68, 66.18),
    ("smnist", 15): (78.57, 44.08, 60.61, 71.30),
    ("adiac", 6): (46.80, 30.54, 39.35, 44.58),
    ("adiac", 9): (53.20, 38.57, 37.08, 51.01),
    ("adiac", 12): (57.03, 40.30, 32.92, 50.18),
    ("adiac", 15): (62.15, 45.42, 32.26, 53.10),
    ("mackey-glass", 6): (0.513, 0.717, 0.597, 0.525),
    ("mackey-glass", 9): (0.432, 0.744, 0.582, 0.505),
    ("mackey-glass", 12): (0.358, 0.697, 0.621, 0.435),
    ("mackey-glass", 15): (0.309, 0.730, 0.485, 0.424),
    ("lorenz96", 6): (0.564, 0.700, 0.662, 0.567),
    ("lorenz96", 9): (0.515, 0.685, 0.630, 0.522),
    ("lorenz96", 12): (0.417, 0.519, 0.506, 0.463),
    ("lorenz96", 15): (0.385, 0.680, 0.575, 0.455),
}
RMSE_CUT = 0.688
"""Of full designs against partial ones, as stated for all cells together."""
