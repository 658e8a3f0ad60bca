"""Countries and time zones, by the names that people use for them."""

import unicodedata
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from babel import Locale

from settlement.importing.cells import key

_NOT_COUNTRIES = {"EU", "EZ", "QO", "UN", "XA", "XB", "ZZ"}
_ALSO = {
    "AE": "UAE, ARE",
    "AU": "AUS",
    "CA": "CAN",
    "CI": "Ivory Coast",
    "CZ": "Czech Republic",
    "DE": "Deutschland, DEU",
    "ES": "España, ESP",
    "FR": "FRA",
    "GB": "UK, GBR, Great Britain, Britain, England, Scotland, Wales, Northern Ireland",
    "GR": "EL",
    "HK": "Hong Kong",
    "IE": "Republic of Ireland, IRL",
    "IN": "IND, Bharat",
    "KR": "Republic of Korea",
    "MM": "Myanmar",
    "MO": "Macao, Macau",
    "NL": "Holland, NLD",
    "SG": "SGP",
    "TR": "Turkey",
    "US": "USA, United States of America",
}


def country_code(text: str) -> str | None:
    """`GB` for `gb`, `UK` or `United Kingdom`."""
    return _countries().get(_plain(text))


def zone_named(text: str) -> ZoneInfo | None:
    name = _zones().get(text.casefold().replace(" ", "_"))
    return ZoneInfo(name) if name else None


def _plain(name: str) -> str:
    name = name.casefold().replace("&", "and").removeprefix("the ")
    letters = unicodedata.normalize("NFD", name)
    return key("".join(letter for letter in letters if not unicodedata.combining(letter)))


@cache
def _countries() -> dict[str, str]:
    return {
        _plain(spelling): code
        for code, name in Locale("en").territories.items()
        if code.isalpha() and code not in _NOT_COUNTRIES
        for spelling in (code, name, *_ALSO.get(code, code).split(", "))
    }


@cache
def _zones() -> dict[str, str]:
    # Not EST or CET: people mean a place that has summer time, and programs a fixed offset.
    names = [name for name in available_timezones() if "/" in name or name in ("UTC", "GMT")]
    return {name.casefold(): name for name in names}
