"""These modules find a model's files, read them, and bundle them for deployment."""
