"""A blend of formats 7 and 8 may have a ridge for each reader, with this output."""

from autogluon_case.storage.state import record


@record("given targets")
class GivenTargets:
    """It served only the fit: the blend reads those ridges' scores as they are."""
