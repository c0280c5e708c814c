"""Every estimator, generator and model that is pickled derives from ``Stored``."""

from typing import Any

from autogluon_case.storage.state import FORMAT_VERSION, from_plain, to_plain


class Stored:
    def __getstate__(self) -> dict[str, Any]:
        return {**to_plain(vars(self)), "case_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("case_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"autogluon_case reads up to {FORMAT_VERSION}. Upgrade the package."
            )
        if version < FORMAT_VERSION:
            from autogluon_case.compat.migrations import upgraded

            state = upgraded(type(self), state, version)
        vars(self).update(from_plain(state))
