"""Values as exports write them. The benchmark of columns uses these too."""

import html


def in_markup(text):
    words = (
        f'<span class="w{n}">{html.escape(word)}</span>' for n, word in enumerate(text.split())
    )
    return f'<div style="font-family: Arial; color: #333"><p>{" ".join(words)}</p></div>'


def abridged(number):
    """3.4k, to six digits."""
    size, letter = next(
        (s, x) for s, x in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (0, "")) if number >= s
    )
    return f"{number / (size or 1):.6g}{letter}"


def clock(seconds):
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


DATES = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m/%d/%y",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%A, %d %B %Y",
    "%Y年%m月%d日",
]
TIMES = ["T%H:%M:%SZ", " %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S +0000", ", %H:%M:%S UTC"]
DURATIONS = {
    "clock": clock,
    "letters": lambda s: f"{s // 3600}h {s // 60 % 60:02}m {s % 60}s",
    "words": lambda s: f"{s // 3600} hours, {s // 60 % 60} minutes and {s % 60} seconds",
    "iso": lambda s: f"PT{s // 3600}H{s // 60 % 60}M{s % 60}S",
    "pandas": lambda s: f"{s // 86400} days {clock(s % 86400):0>8}",
    "mixed": lambda s: f"{s // 60} min" if s % 60 == 0 else f"{s} sec",
}
LISTS = {
    "list": list,
    "tuple": tuple,
    "commas": ",".join,
    "spaced commas": ", ".join,
    "bars": "|".join,
    "semicolons": "; ".join,
    "python": lambda tags: str(list(tags)),
    "json": lambda tags: str(list(tags)).replace("'", '"'),
    "postgres": lambda tags: "{" + ",".join(tags) + "}",
}
