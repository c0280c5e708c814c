"""The engine turns texts or tokens into vectors."""
