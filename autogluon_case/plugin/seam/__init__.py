"""This package is the one way into AutoGluon, and alone uses its private names.

AutoGluon tells a feature generator neither the class names, nor which rows are held out, nor its
limits, and lets it add no model. So importing this package wraps a few of its methods, which give a
fit our own learner and trainer. A call without one of our generators or models goes straight
through.
"""

from autogluon_case.plugin.seam import calls, later, stacking
from autogluon_case.plugin.seam.access import fold_keys_in, generator_of, probe_of, with_generator
from autogluon_case.plugin.seam.calls import with_presets

__all__ = [
    "calls",
    "probe_of",
    "generator_of",
    "later",
    "fold_keys_in",
    "stacking",
    "with_generator",
    "with_presets",
]
