"""The readings of earlier formats. What was fitted with one keeps it, and no new fit takes one."""

from autogluon_case.compat import amounts, dates, first_readings, measures

__all__ = ["amounts", "dates", "first_readings", "measures"]
