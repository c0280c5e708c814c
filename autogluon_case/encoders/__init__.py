"""Encoders turn a table into named blocks."""
