"""This module judges a column of quantities: its language, its unit and its decimal mark."""

import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from babel.numbers import get_decimal_symbol

from autogluon_case.table.readings import numerals
from autogluon_case.table.readings import vocabulary as words
from autogluon_case.table.readings.base import Values, agree, span_of
from autogluon_case.table.readings.grammar import Form, form_of, split
from autogluon_case.table.readings.quantities import Quantity, Term, terms_of

_DECADE = re.compile(r"(?:19|20)?\d0s")
_MOST_SPELLINGS = 60  # A column with more words around its numbers is text.
_ANOTHER_UNIT = 2.5  # Bare numbers that are so many times the others are in a unit of their own.


def quantity_of(values: Values) -> Quantity | None:
    """Return the reading of a column, if nearly all of its cells are quantities."""
    texts = values.telling
    forms = {text: form for text in texts if (form := form_of(split(text)[0]))}
    if not agree(len(forms), len(texts)) or all(map(_DECADE.fullmatch, texts)):
        return None
    spelt = {term for form in forms.values() for term in terms_of(form)}
    if len(spelt) > _MOST_SPELLINGS:
        return None
    point, is_doubtful = numerals.decimal_point(values.texts)
    best = _in("en", forms, point)
    if point == "," or not all(word in words.spellings("en") for _, word in spelt if word):
        best = _in_best_language(best, forms, spelt)
    ends = np.array([*map(best.reader(point), forms)])
    if not agree(len(ends := ends[~np.isnan(ends[:, 0])]), len(texts)):
        return None
    return replace(
        best,
        span=None if best.sizes else span_of(ends[:, 0]),
        has_ranges=bool((ends[:, 0] != ends[:, 1]).any()),
        has_bounds=len(set(ends[:, 2])) > 1,
        doubts_point=is_doubtful,
    )


def _in(language: str, forms: dict[str, Form], point: str) -> Quantity:
    """Return the column's reading if it is in that language."""
    terms = Counter(term for form in forms.values() for term in terms_of(form))
    dimension, n_bare = _dimension(forms, language), terms.pop(("", ""), 0)
    sizes = {term: words.meanings(*term, language).get(dimension) for term in terms}
    if {words.MONTH * 12, 60} <= {*sizes.values()} and not {3600, 1} & {*sizes.values()}:
        sizes |= {term: words.MONTH for term in sizes if term[1].casefold() == "m"}
    named = (t for t, _ in terms.most_common() if dimension in words.known(t[1], language))
    term = next(named, None)
    unit, size = (term[1], sizes[term] or 1.0) if term else (dimension, 1.0)
    pinned = {"\0".join(term): size for term, size in sizes.items() if size}
    quantity = Quantity(dimension, unit, size, point, language, pinned)
    return _of_bare_numbers(quantity, forms) if dimension and n_bare > terms.total() else quantity


def _of_bare_numbers(quantity: Quantity, forms: dict[str, Form]) -> Quantity:
    """A rare unit does not name a column. Its size is that which makes the cells most alike."""
    read = quantity.reader(quantity.point)
    values = pd.Series([abs(read(text)[0]) for text in forms])
    middles = values.groupby([any(map(any, terms_of(form))) for form in forms.values()]).median()
    size = quantity.size
    if len(middles) == 2 and middles.between(0, np.inf, "neither").all():
        wanted = size * middles[True] / middles[False]
        if not 1 / _ANOTHER_UNIT < wanted / size < _ANOTHER_UNIT:
            if quantity.dimension not in words.MEASURES:  # Those cells are strays.
                return replace(quantity, dimension="", unit="", size=1.0, sizes={"": 1.0})
            sizes = (each.get(quantity.dimension, size) for each in words.units("en").values())
            size = min(sizes, key=lambda each: abs(math.log(each / wanted)))
    return replace(quantity, unit="", size=size)


def _in_best_language(english: Quantity, forms: dict[str, Form], terms: set[Term]) -> Quantity:
    """It reads the most cells, with the fewest synonyms, and spells their words as they do."""
    afters, tried = {after.strip(" €$") for _, after in terms} - {""}, {}
    are_counts = english.dimension not in words.MEASURES
    has_marks = any(re.search(r"\d[.,]\d", text) for text in forms)

    def merit(language: str) -> tuple[float, ...]:
        meant = str([words.meanings(*term, language) for term in sorted(terms)])
        if meant not in tried:
            own = _in(language, forms, english.point)
            tried[meant] = own, np.abs([ends[0] for ends in map(own.reader(own.point), forms)])
        own, values = tried[meant]
        factors = [factor for w in afters if (factor := words.multiple(w, language)[0]) != 1]
        sizes = np.log10(values[(values > 0) & (values < np.inf)])
        return (
            np.isfinite(values).sum(),
            len(set(factors)) - len(factors),
            len(afters & words.spellings(language, informal=True)),
            not has_marks or get_decimal_symbol(language) == english.point,
            own.dimension == english.dimension,
            -round(sizes.std(), 1) if len(sizes) and are_counts else own.sizes == english.sizes,
        )

    languages = words.ALL[: None if len(terms) > 1 else -1] if afters else ["en"]
    return _in(max(languages, key=merit), forms, english.point)


def _dimension(forms: dict[str, Form], language: str) -> str:
    """Return what most cells can measure. "m" is minutes beside "h", and millions beside "k"."""
    votes: Counter[str] = Counter()
    for form, count in Counter(forms.values()).items():
        if meant := [set(words.meanings(*term, language)) for term in terms_of(form) if any(term)]:
            votes.update(dict.fromkeys(set.intersection(*meant), count))
    counts, most = votes.pop("", 0), max(votes.values(), default=0)
    best = [dimension for dimension, count in votes.items() if count == most]
    if counts > most or (counts == most and _are_multiples(forms)):
        return ""
    return words.LENGTH if words.LENGTH in best else min(best, default="")


def _are_multiples(forms: dict[str, Form]) -> bool:
    """Of letters that may be units too, "40M" and "1B" are, and so is "1.2m" beside "780"."""
    by_letter: dict[str, list[int]] = {}
    for text, form in forms.items():
        whole = re.split("[.,]", split(text)[1][-1])[0]
        by_letter.setdefault(form.sides[-1].after[-1], []).append(len(whole))
    bare, letters = by_letter.pop("", []), {letter.casefold() for letter in by_letter}
    if (len(letters) > 1 and letters != {"m", "mm"}) or set(by_letter) == {"M"}:
        return True
    lettered = [count for counts in by_letter.values() for count in counts]
    return bool(bare and lettered and np.mean(bare) > np.mean(lettered) + 0.5)
