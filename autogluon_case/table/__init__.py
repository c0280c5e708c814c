"""These modules judge a table's columns, and turn its cells into text and numbers."""
