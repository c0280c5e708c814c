"""This package tunes a language model on tables."""

from autogluon_case.training.train import PAPER_SETTINGS, train_tlm

__all__ = ["PAPER_SETTINGS", "train_tlm"]
