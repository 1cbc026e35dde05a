"""The words of the calendar in many languages, from dateparser's tables.

Its parser is not used: it takes milliseconds a cell, and makes up what a date leaves out.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WORD = re.compile(r"[^\W\d_]+")
FOOTNOTE = r" ?(?:\*+|[(\[](?:[a-z]|[PRE]|(?i:prov|prel|est|rev)[a-z]*\.?|YR\d{4}|[月火水木金土日])[)\]])$"
"""What follows a time or a number and is no part of it: a mark for provisional or revised, or a weekday."""
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_LANGUAGES = 42
"""The most used. Rarer ones would claim too many ordinary words."""
_MORE_UNITS = {
    "year": "y yr yyyy fy cy gj exercice ejercicio 年度",
    "half": "h hy half halfyear halbjahr hj semester semestre",
    "quarter": "q qtr qrt quarter quartal trimestre trim t k kwartaal kvartal kwartał квартал кв 季度 四半期 분기",
    "month": "m mo mon mth mm",
    "week": "w wk ww cw kw fw s weeknum isoweek",
    "period": "p period periode periodo okres",
    "date": "date datum fecha data dato dátum tarih дата 日付 日期 datetime time timestamp zeit epoch unix ts ds when",
}
_FISCAL = re.compile(r"fiscal|financial|fiskal|geschafts|wirtschafts|exercice|ejercicio|年度|\b(fy|gj)(?![a-z])")


def folded(text: str) -> str:
    """Without case and accents, which exports often lose."""
    if text.isascii():
        return text.lower()
    letters = (letter for letter in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(letter))
    return unicodedata.normalize("NFC", "".join(letters))


@cache
def _languages() -> list[dict[str, Any]]:
    names = import_module("dateparser.data").language_order[:_LANGUAGES]
    return [import_module(f"dateparser.data.date_translation_data.{name}").info for name in names]


@cache
def _dictionaries() -> list[dict[str, str]]:
    """For each language, its months in English. Its weekdays and small words stand for nothing."""
    return [
        {folded(word): "" for key in (*_WEEKDAYS, "skip", "year") for word in language.get(key, []) if word.isalpha()}
        | {
            folded(word).rstrip("."): month[:3]
            for month in MONTHS
            for word in language[month]
            if word.lower().strip("ivx.")
        }
        for language in _languages()
    ]


def month_names(texts: Iterable[str]) -> dict[str, str]:
    """The dictionary that knows most of these months. It takes them all to tell: listopad is October or November."""
    words = {word for text in texts for word in WORD.findall(folded(text))}
    if not words:
        return {}
    return max(_dictionaries(), key=lambda known: sum(bool(known[word]) + 0.1 for word in words & known.keys()))


@cache
def units() -> dict[str, str]:
    """Each word for a year, half, quarter, month, week, day, hour, period or date, with which of these it is."""
    known = {
        folded(word): unit
        for language in reversed(_languages())
        for unit in ("hour", "day", "week", "month", "year")
        for word in language[unit]
        if len(word) > 2 or not word.isascii()
    }
    return known | {folded(word): unit for unit, words in _MORE_UNITS.items() for word in words.split()}


def heading_unit(heading: str) -> str:
    """What "Fiscal Qtr" or "Kalenderwoche" counts. So does "Sales per month", so the cells must bear it out."""
    words = WORD.findall(folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))
    words = [re.sub(r"^\w+(?=(jahr|quartal|monat|woche|tag|datum|year|month|week|date)$)", "", word) for word in words]
    found = [units().get(word) for word in words if len(word) > 1 or words in (["q"], ["y"], ["m"], ["w"])]
    return next((unit for unit in ("day", "week", "month", "quarter", "half", "period") if unit in found), "") or next(
        filter(None, found), ""
    )


def is_fiscal(text: str) -> bool:
    return bool(_FISCAL.search(folded(text).replace("_", " ")))


def zone_offsets(names: set[str]) -> dict[str, int]:
    """Minutes ahead of UTC, for those of `names` that are like CEST."""
    listed = import_module("dateparser.timezones").timezone_info_list[1]["timezones"]
    offsets = {name: seconds // 60 for name, seconds in reversed(listed) if name in names}
    if "IST" in offsets:  # Ireland's summer, Israel's winter, or India
        offsets["IST"] = 60 if "GMT" in names else 120 if "IDT" in names else 330
    return offsets
