"""These are our models for AutoGluon."""
