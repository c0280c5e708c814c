"""These modules decide what a fit can afford, and which models read the table."""
