"""Formats 6 to 8 know these units and multiples."""

import re
from functools import lru_cache

from scipy import constants as c

TIME, LENGTH = "time", "length"
CURRENCY = r"[$¢£¥₠-⃏]"

_SPELLINGS: dict[str, dict[str, float]] = {
    LENGTH: {
        "m meter metre": 1,
        "mm millimeter millimetre": c.milli,
        "cm centimeter centimetre": c.centi,
        "km kilometer kilometre": c.kilo,
        "in inch inches \" '' ” ″": c.inch,
        "ft foot feet ' ’ ′": c.foot,
        "yd yard": c.yard,
        "mi mile": c.mile,
    },
    "mass": {
        "kg kilo kilogram": 1,
        "g gm gr gram": c.gram,
        "mg milligram": c.milli * c.gram,
        "t ton tonne": c.metric_ton,
        "lb pound": c.pound,
        "oz ounce": c.ounce,
        "st stone": c.stone,
    },
    "volume": {
        "l lt ltr liter litre": 1,
        "ml cc cm3 cm³ milliliter millilitre": c.milli,
        "cl": c.centi,
        "dl": c.deci,
        "floz": c.fluid_ounce / c.liter,
        "gal gallon": c.gallon / c.liter,
    },
    "area": {
        "m2 m² sqm sqmeter squaremeter squaremetre": 1,
        "ft2 ft² sqft sqfeet squarefeet": c.foot**2,
        "sqyd sqyard": c.yard**2,
        "km2 km² sqkm": c.mega,
        "acre": c.acre,
        "ha hectare": c.hectare,
    },
    TIME: {
        "s sec second 秒": 1,
        "ms msec millisecond": c.milli,
        "m min mn minute 分 分钟": c.minute,
        "h hr hour std 小时 時間": c.hour,
        "d day 天": c.day,
        "w wk week": c.week,
        "mo month": c.year / 12,
        "y yr year": c.year,
    },
    "bytes": {
        "b byte": 1,
        "kb kib": c.kibi,
        "mb mib": c.mebi,
        "gb gib": c.gibi,
        "tb tib": c.tebi,
    },
    "frequency": {"hz": 1, "khz": c.kilo, "mhz": c.mega, "ghz": c.giga},
    "power": {"w watt": 1, "kw": c.kilo, "hp bhp": c.hp},
    "energy": {"wh": 1, "kwh": c.kilo},
    "charge": {"mah": 1, "ah": c.kilo},
    "speed": {"km/h kmh kph kmph": 1, "mph": c.mph / c.kmh, "m/s": 1 / c.kmh},
    "bit rate": {"kbps": 1, "mbps": c.kilo, "gbps": c.mega},
    "rank": {"st nd rd th": 1},
    "%": {"% percent pct": 1},
    "$": {"$ usd us$ dollar": 1},
    "€": {"€ eur euro": 1},
    "£": {"£ gbp": 1},
    "₹": {"₹ rs inr": 1},
}
_MULTIPLES = {
    "k thousand 千": 1e3,
    "万 萬": 1e4,
    "l lac lacs lakh lakhs": 1e5,
    "m mm mn mil mio million millions": 1e6,
    "cr crore crores": 1e7,
    "亿 億": 1e8,
    "b bn billion billions": 1e9,
    "t tn trillion": 1e12,
}

MULTIPLES = {word: factor for words, factor in _MULTIPLES.items() for word in words.split()}
UNITS: dict[str, dict[str, float]] = {}  # What a spelling may measure, the likeliest first.
for _dimension, _units in _SPELLINGS.items():
    for _words, _factor in _units.items():
        for _word in _words.split():
            UNITS.setdefault(_word, {})[_dimension] = _factor

_FIRST_WORD = re.compile(r"([万萬亿億千]|[a-z]+)\.?\+?\s*(.*)")
_FILLERS = re.compile(r" (?:ago|old)$|[\s.+]|/-$")


@lru_cache(maxsize=4096)
def known(unit: str) -> dict[str, float]:
    """Return each thing that a unit may measure, with its size."""
    unit = _FILLERS.sub("", unit.casefold())
    return UNITS.get(unit) or (len(unit) > 2 and UNITS.get(unit.removesuffix("s"))) or {}


@lru_cache(maxsize=4096)
def meanings(before: str, after: str) -> dict[str, float]:
    """Return what a number's surroundings may measure. "" is a count; an unknown unit is itself."""
    before, after = before.casefold(), after.casefold()
    found = _plain(before, after)
    if (word := _FIRST_WORD.fullmatch(after)) and (times := MULTIPLES.get(word[1])):
        counted = {dimension: times * size for dimension, size in _plain(before, word[2]).items()}
        return counted | found if known(after) and not before else counted
    return found


def _plain(before: str, after: str) -> dict[str, float]:
    one, other = (_FILLERS.sub("", part) for part in (before, after))
    if one and other and known(one) == known(other) != {}:  # "$5 USD"
        other = ""
    return known(one + other) or {(one + other).removesuffix("s"): 1.0}
