"""These modules explain a fitted probe, and tell when to trust it."""
