"""This module knows what the words around a number mean, in each language from Babel.

Case, spaces and points do not count, since tables write "750ML" and mean no megalitres.
"""

import re
from functools import cache, lru_cache
from itertools import product
from typing import Any

from babel import numbers
from babel.units import format_unit
from scipy import constants as c

LANGUAGES = "en es fr de it pt nl sv da nb pl cs ru uk tr id zh ja ko".split()  # noqa: SIM905
LEDGER = "en_US"  # It stands for English in which "CR" is a credit, and no crore.
ALL = [*LANGUAGES, LEDGER]
TIME, LENGTH, MASS = "duration", "length", "mass"
CURRENCY = r"[$¢£¥₠-⃏]"
MONTH = c.year / 12

# Each unit's name in Babel, the other ways in which tables write it, and its size.
MEASURES: dict[str, dict[str, float]] = {
    LENGTH: {"meter metre": 1, "millimeter millimetre": c.milli, "centimeter centimetre": c.centi}
    | {"kilometer kilometre": c.kilo, "inch \" '' ”": c.inch, "foot ' ’": c.foot}
    | {"yard": c.yard, "mile": c.mile},
    MASS: {"kilogram kilo": 1, "gram gm gr": c.gram, "milligram": c.micro, "tonne ton": c.kilo}
    | {"pound": c.pound, "ounce": c.ounce, "stone": c.stone},
    "volume": {"liter litre lt ltr": 1, "milliliter millilitre cc cm3": c.milli}
    | {"centiliter": c.centi, "deciliter": c.deci, "cubic-meter": c.kilo}
    | {"fluid-ounce": c.fluid_ounce / c.liter, "gallon": c.gallon / c.liter},
    "area": {"square-meter sqm sqmeter squaremetre": 1, "square-foot sqfeet": c.foot**2}
    | {"square-yard sqyd sqyard": c.yard**2, "square-kilometer sqkm": c.mega}
    | {"acre": c.acre, "hectare": c.hectare},
    TIME: {"second": 1, "millisecond msec": c.milli, "minute mn": c.minute, "hour": c.hour}
    | {"day": c.day, "week": c.week, "month mo": MONTH, "year": c.year},
    "digital": {"byte": 1, "kilobyte kib": c.kibi, "megabyte mib": c.mebi}
    | {"gigabyte gib": c.gibi, "terabyte tib": c.tebi},
    "frequency": {"hertz": 1, "kilohertz": c.kilo, "megahertz": c.mega, "gigahertz": c.giga},
    "power": {"watt": 1, "kilowatt": c.kilo, "horsepower bhp": c.hp},
    "speed": {"kilometer-per-hour kmh kph kmph": 1, "mile-per-hour": c.mph / c.kmh}
    | {"meter-per-second": 1 / c.kmh},
    "concentr": {"percent pct": 1},
}
_NOT_IN_BABEL: dict[str, dict[str, float]] = {
    "energy": {"wh": 1, "kwh": c.kilo},
    "charge": {"mah": 1, "ah": c.kilo},
    "bit rate": {"kbps": 1, "mbps": c.kilo, "gbps": c.mega},
    "rank": {"st nd rd th # №": 1},
    **{codes[0]: {codes: 1} for codes in ("$ usd us$ dollar", "€ eur euro", "£ gbp", "₹ rs inr")},
}
_INFORMAL = {"l lac lacs lakh lakhs": 1e5, "mm mn mil mio millions": 1e6, "cr crore crores": 1e7}
_INFORMAL |= {"bn billions": 1e9, "tn": 1e12}
_COUNTS = (1, 1.5, 2, 5)  # Between them, they take each of a language's plural forms.
_LENGTHS: list[Any] = ["long", "short", "narrow"]
_DIGITS = re.compile(r"\d+(?:[.,]\d+)?")
_PLAIN = str.maketrans("²³", "23", " .\xa0\u202f\u2009")
_PIECE = re.compile(r"[\u3000-\ud7ff]|[^\W\d_\u3000-\ud7ff]+|[^\s.]")


def folded(word: str) -> str:
    """Return a word in lower case, with one spelling of each mark."""
    return word.casefold().translate(_PLAIN)


@cache
def units(language: str) -> dict[str, dict[str, float]]:
    """Return what each word may measure, the likeliest first, with its size."""
    found: dict[str, dict[str, float]] = {}
    for dimension, sizes in (MEASURES | _NOT_IN_BABEL).items():
        for spellings, size in sizes.items():
            words = spellings.split()
            if dimension in MEASURES:
                words[:1] = map(folded, _unit_words(f"{dimension}-{words[0]}", language))
            for word in words:
                found.setdefault(word, {}).setdefault(dimension, size)
    return found if language == "en" else units("en") | found


@cache
def _unit_words(unit: str, language: str) -> list[str]:
    ways = product(_COUNTS, _LENGTHS)
    texts = (format_unit(count, unit, length, locale=language) for count, length in ways)
    words = (_DIGITS.sub("", text, 1).strip() for text in texts)
    return [*filter(None, dict.fromkeys(words))]


@cache
def multiples(language: str) -> dict[str, float]:
    """Return the words for a thousand, a million and so on."""
    informal = _INFORMAL if language == "en" else {"k": 1e3}
    found = {word: factor for words, factor in informal.items() for word in words.split()}
    return found | {folded(word): factor for word, factor in _multiple_words(language).items()}


@cache
def _multiple_words(language: str) -> dict[str, float]:
    if language == LEDGER:
        return {"CR": -1, "DR": 1, "DB": 1}
    found = {}
    for count, power, style in product(_COUNTS, range(3, 13), _LENGTHS[:2]):
        text = numbers.format_compact_decimal(
            count * 10**power, format_type=style, locale=language, fraction_digits=1
        )
        if (shown := _DIGITS.match(text)) and (word := " ".join(text[shown.end() :].split())):
            found[word] = float(f"{count * 10**power / float(shown[0].replace(',', '.')):.0e}")
    return found


@cache
def spellings(language: str, informal: bool = False) -> frozenset[str]:
    """Return its words exactly as Babel spells them, which tells one language from another."""
    names = (f"{what}-{words.split()[0]}" for what, sizes in MEASURES.items() for words in sizes)
    loose = {"en": " ".join(_INFORMAL), LEDGER: "cr dr"}.get(language, "") * informal
    more = f"{loose} {loose.title()} {loose.upper()}".split()
    return frozenset([*_multiple_words(language), *more]).union(
        *(_unit_words(n, language) for n in names)
    )


@cache
def _currencies() -> frozenset[str]:
    return frozenset(map(folded, {*numbers.list_currencies(), "Rs", "kr", "Rp", "zł"}))


def is_money(word: str) -> bool:
    """Tell whether a word is a currency's sign or code."""
    return bool(re.fullmatch(rf"\w{{0,3}}{CURRENCY}\w{{0,2}}", word)) or word in _currencies()


@lru_cache(maxsize=4096)
def known(unit: str, language: str = "en") -> dict[str, float]:
    """Return each thing that a unit may measure, with its size."""
    words, unit = units(language), folded(unit)
    return words.get(unit) or (len(unit) > 2 and words.get(unit.removesuffix("s"))) or {}


def multiple(after: str, language: str) -> tuple[float, str]:
    """Return the factor that the words after a number open with, and the rest of them."""
    pieces = _PIECE.findall(after.casefold())
    for count in (2, 1):
        if factor := multiples(language).get("".join(pieces[:count])):
            return factor, "".join(pieces[count:])
    return 1.0, after


@lru_cache(maxsize=4096)
def meanings(before: str, after: str, language: str) -> dict[str, float]:
    """Return what a number between these words may measure. "" is a count."""
    if not before and not after:
        return {"": 1.0}
    found, (factor, rest) = _measured(before, after, language), multiple(after, language)
    if rest == after:
        return found
    counted = {what: factor * size for what, size in _measured(before, rest, language).items()}
    return counted | found if known(before + after, language) else counted


def _measured(before: str, after: str, language: str) -> dict[str, float]:
    """An unknown unit measures itself, but only money may stand before the number."""
    before, after = folded(before), folded(after)
    if before and known(before, language) == known(after, language) != {}:  # "$5 USD"
        after = ""
    if found := known(before + after, language):
        return found if after or not before.isalpha() or is_money(before) else {}
    return {} if before and not is_money(before) else {(before + after).removesuffix("s"): 1.0}
