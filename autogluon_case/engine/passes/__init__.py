"""These modules run a model's layers on rows of tokens."""
