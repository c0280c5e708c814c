"""A reading is a way to understand a column. It is judged at fit, and saved in the spec."""
