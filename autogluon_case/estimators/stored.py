"""The format stamp on everything that is pickled with a predictor."""

from typing import Any

from autogluon_case.estimators import migrations

FORMAT_VERSION = 4


class Stamped:
    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "case_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("case_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"autogluon_case reads up to {FORMAT_VERSION}. Upgrade the package."
            )
        self.__dict__.update(migrations.upgraded(type(self), state, version))
