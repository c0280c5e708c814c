"""Only models that were saved in an earlier format need these modules. No new fit uses them."""

from importlib import import_module

# Each of these modules registers records that old pickles name.
_RECORDS = (
    "amounts",
    "dates",
    "first_readings",
    "measures",
    "reader_heads",
    "recall",
    "side_columns",
)


def install() -> None:
    """Make old pickles loadable. Call it once the rest of the package is imported."""
    for name in _RECORDS:
        import_module(f"{__name__}.{name}")
    import_module(f"{__name__}.old_pickles").install()
