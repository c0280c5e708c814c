"""Users' text stays text in a page."""

from html import escape


def as_text(text: str) -> str:
    """Escape a text. Each dollar sign gets a tag of its own, so that a notebook sets no TeX."""
    return escape(text).replace("$", "<span>$</span>")
