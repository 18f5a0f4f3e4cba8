//! Intervals and tests, against SciPy and statsmodels.
