"""Heads learn predictions from blocks and labels."""
