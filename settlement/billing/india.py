"""India's states and union territories, as GST knows them."""

import re
import string

# Two-letter code: (the number that opens a GSTIN, name).
_STATES = {
    "JK": ("01", "Jammu and Kashmir"),
    "HP": ("02", "Himachal Pradesh"),
    "PB": ("03", "Punjab"),
    "CH": ("04", "Chandigarh"),
    "UK": ("05", "Uttarakhand"),
    "HR": ("06", "Haryana"),
    "DL": ("07", "Delhi"),
    "RJ": ("08", "Rajasthan"),
    "UP": ("09", "Uttar Pradesh"),
    "BR": ("10", "Bihar"),
    "SK": ("11", "Sikkim"),
    "AR": ("12", "Arunachal Pradesh"),
    "NL": ("13", "Nagaland"),
    "MN": ("14", "Manipur"),
    "MZ": ("15", "Mizoram"),
    "TR": ("16", "Tripura"),
    "ML": ("17", "Meghalaya"),
    "AS": ("18", "Assam"),
    "WB": ("19", "West Bengal"),
    "JH": ("20", "Jharkhand"),
    "OD": ("21", "Odisha"),
    "CG": ("22", "Chhattisgarh"),
    "MP": ("23", "Madhya Pradesh"),
    "GJ": ("24", "Gujarat"),
    "DH": ("26", "Dadra and Nagar Haveli and Daman and Diu"),
    "MH": ("27", "Maharashtra"),
    "KA": ("29", "Karnataka"),
    "GA": ("30", "Goa"),
    "LD": ("31", "Lakshadweep"),
    "KL": ("32", "Kerala"),
    "TN": ("33", "Tamil Nadu"),
    "PY": ("34", "Puducherry"),
    "AN": ("35", "Andaman and Nicobar Islands"),
    "TS": ("36", "Telangana"),
    "AP": ("37", "Andhra Pradesh"),
    "LA": ("38", "Ladakh"),
}

# Former codes, numbers and names that are still found in customer lists.
_ALSO = {
    "AN": ("Andaman and Nicobar",),
    "AP": ("28", "AD"),
    "CG": ("CT", "Chattisgarh"),
    "DH": ("25", "DD", "DN", "Dadra and Nagar Haveli", "Daman and Diu"),
    "DL": ("New Delhi", "NCT of Delhi"),
    "OD": ("OR", "Orissa"),
    "PY": ("Pondicherry",),
    "TS": ("TG",),
    "UK": ("UT", "UA", "Uttaranchal"),
}

UTGST_TERRITORIES = frozenset({"AN", "CH", "DH", "LA", "LD"})
"""These have no legislature, so union territory tax takes the place of state tax."""


def _key(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold().replace("&", "and")).lstrip("0")


_CODES = {
    _key(spelling): code
    for code, (number, name) in _STATES.items()
    for known in (code, number, name, *_ALSO.get(code, ()))
    for spelling in (known, f"IN-{known}", f"{number}-{known}", f"{known} ({number})")
}


def state_code(text: str) -> str | None:
    """A state's code: `KA` for `ka`, `IN-KA`, `Karnataka`, `29` or `29-Karnataka`."""
    return _CODES.get(_key(text))


def is_gstin(number: str) -> bool:
    """Whether this is a GSTIN of any kind. A tax deductor's and an embassy's have no PAN."""
    from stdnum import luhn  # Slow to load.

    number = re.sub(r"[\s.-]", "", number).upper()
    is_shaped = re.fullmatch(r"[0-9]{2}[0-9A-Z]{13}", number)
    return bool(is_shaped and luhn.is_valid(number, string.digits + string.ascii_uppercase))


def state_name(code: str) -> str:
    return _STATES[code][1]


def gst_state_number(code: str) -> str:
    return _STATES[code][0]
