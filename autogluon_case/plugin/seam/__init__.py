"""The one way into AutoGluon, and the only package that uses its private names.

AutoGluon tells a feature generator neither the class names, nor which rows are held out, nor its
limits, and lets it add no model. So importing this package wraps a few of its methods. A call
without one of our generators or models goes straight through.
"""

from autogluon_case.plugin.seam import best_model, calls, ensemble, later, learner, stacking
from autogluon_case.plugin.seam.access import generator_of, places_in, probe_of, with_generator
from autogluon_case.plugin.seam.calls import with_presets

__all__ = [
    "best_model",
    "calls",
    "ensemble",
    "probe_of",
    "generator_of",
    "later",
    "learner",
    "places_in",
    "stacking",
    "with_generator",
    "with_presets",
]
