"""The ways in which a column is understood. Each is judged at fit, and saved in the spec."""
