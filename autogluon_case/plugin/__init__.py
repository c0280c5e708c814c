"""These modules join the rest to AutoGluon."""
