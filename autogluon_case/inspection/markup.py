"""Users' text in a page."""

from html import escape


def as_text(text: str) -> str:
    """A notebook would set what lies between two dollar signs as TeX, but not across a tag."""
    return escape(text).replace("$", "<span>$</span>")
