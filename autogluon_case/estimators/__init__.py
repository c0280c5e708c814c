"""These are the scikit-learn estimators."""
