import pycountry
import pytest
from babel import Locale

from settlement.importing.places import country_code


def test_every_iso_code_and_name_is_its_own_country():
    misread = [
        (written, country_code(written))
        for country in pycountry.countries
        for field, name in country
        if field not in ("flag", "numeric")
        for written in (name, name.lower(), name.upper())
        if country_code(written) != country.alpha_2
    ]
    assert misread == []


@pytest.mark.parametrize("language", ["en", "de", "fr", "es", "it", "nl", "pt"])
def test_every_countrys_everyday_name_is_its_own(language):
    names = Locale(language).territories
    codes = [country.alpha_2 for country in pycountry.countries]
    assert [country_code(names[code]) for code in codes] == codes


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("US", ["US", "U.S.", "U.S.A.", "the United States", "America"]),
        ("VI", ["US Virgin Islands", "Virgin Islands, U.S.", "USVI"]),
        ("GB", ["UK", "U.K.", "Great Britain", "Northern Ireland"]),
        ("KR", ["Korea", "South Korea", "Republic of Korea"]),
        ("CD", ["DR Congo", "Democratic Republic of the Congo"]),
        (None, ["Virgin Islands", "British", "Republic of", "EU", "-", ""]),
    ],
)
def test_other_names_and_parts_of_names(code, names):
    assert [country_code(name) for name in names] == [code] * len(names)
