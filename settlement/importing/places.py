"""Countries and time zones, by the names that people use for them."""

import unicodedata
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import pycountry
from babel import Locale

from settlement.importing.cells import key

_LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt")
_NOT_COUNTRIES = {"EU", "EZ", "QO", "UN", "XA", "XB", "ZZ"}
# Everyday names that neither Babel nor ISO 3166 has.
_ALSO = {
    "AE": "UAE",
    "BA": "Bosnia",
    "BQ": "Bonaire",
    "CD": "DRC, DR Congo, Democratic Republic of the Congo",
    "CI": "Ivory Coast",
    "CN": "PRC",
    "FM": "Micronesia",
    "GB": "UK, Great Britain, Britain, England, Scotland, Wales, Northern Ireland",
    "GR": "EL",
    "IE": "Republic of Ireland, Eire",
    "IN": "Bharat",
    "KR": "Korea, Republic of Korea",
    "MK": "Macedonia",
    "MM": "Burma",
    "MO": "Macau",
    "NL": "Holland",
    "PS": "Palestine",
    "SA": "KSA",
    "SH": "Saint Helena",
    "SZ": "Swaziland",
    "TL": "East Timor",
    "TR": "Turkey",
    "US": "America",
    "VA": "Vatican",
    "VG": "BVI",
    "VI": "USVI",
}


def country_code(text: str) -> str | None:
    """`GB` for `gb`, `GBR`, `UK` or `United Kingdom`."""
    name = _plain(text)
    return _iso_names().get(name) or next(
        filter(None, (_names_in(language).get(name) for language in _LANGUAGES)), None
    )


def zone_named(text: str) -> ZoneInfo | None:
    name = _zones().get(text.casefold().replace(" ", "_"))
    return ZoneInfo(name) if name else None


def _plain(name: str) -> str:
    name = name.casefold().replace("&", "and").removeprefix("the ")
    letters = unicodedata.normalize("NFD", name)
    return key("".join(letter for letter in letters if not unicodedata.combining(letter)))


@cache
def _iso_names() -> dict[str, str]:
    return {
        _plain(spelling): country.alpha_2
        for country in pycountry.countries
        for spelling in (
            *(value for field, value in country if field not in ("flag", "numeric")),
            *_ALSO.get(country.alpha_2, country.alpha_2).split(", "),
        )
    }


@cache
def _names_in(language: str) -> dict[str, str]:
    return {
        _plain(spelling): code
        for code, name in Locale(language).territories.items()
        if code.isalpha() and code not in _NOT_COUNTRIES
        for spelling in (code, name)
    }


@cache
def _zones() -> dict[str, str]:
    # Not EST or CET: people mean a place that has summer time, and programs a fixed offset.
    names = [name for name in available_timezones() if "/" in name or name in ("UTC", "GMT")]
    return {name.casefold(): name for name in names}
