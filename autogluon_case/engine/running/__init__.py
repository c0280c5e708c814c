"""These modules decide where a pass runs, in which batches, and what is cached."""
