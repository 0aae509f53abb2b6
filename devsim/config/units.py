"""Numbers with units, read as an engineer writes them.

pint is not used: it reads "1,5 V" as 15 V and "5k" as five Boltzmann constants, it evaluates arithmetic,
and it takes longer to load than a simulation takes to run. The tests check every unit here against it.
"""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real

from devsim.errors import DevsimError, quote

PREFIXES = {
    "a": -18, "f": -15, "p": -12, "n": -9, "u": -6, "μ": -6, "m": -3, "c": -2,
    "k": 3, "K": 3, "M": 6, "meg": 6, "Meg": 6, "MEG": 6, "G": 9, "T": 12,
    "femto": -15, "pico": -12, "nano": -9, "micro": -6, "milli": -3, "kilo": 3, "mega": 6, "giga": 9,
}  # fmt: skip
_SYMBOLS = {
    "V": "volt", "v": "volt", "A": "ampere", "Ω": "ohm", "S": "siemens", "F": "farad", "H": "henry",
    "C": "coulomb", "s": "second", "Hz": "hertz", "W": "watt", "J": "joule", "K": "kelvin", "m": "meter",
    "g": "gram", "N": "newton", "Pa": "pascal", "Wb": "weber", "eV": "electron_volt", "mol": "mole",
    "min": "minute", "h": "hour", "%": "percent",
}  # fmt: skip
_BASES = {
    "gram": ("0.001", "[mass]"), "meter": ("1", "[length]"), "second": ("1", "[time]"),
    "ampere": ("1", "[current]"), "kelvin": ("1", "[temperature]"), "mole": ("1", "[substance]"),
}  # fmt: skip
_DERIVED = {
    "newton": ("1", "kg m/s^2"), "pascal": ("1", "N/m^2"), "joule": ("1", "N m"), "watt": ("1", "J/s"),
    "coulomb": ("1", "A s"), "volt": ("1", "W/A"), "ohm": ("1", "V/A"), "siemens": ("1", "A/V"),
    "farad": ("1", "C/V"), "weber": ("1", "V s"), "henry": ("1", "Wb/A"), "hertz": ("1", "1/s"),
    "electron_volt": ("1.602176634e-19", "J"), "minute": ("60", "s"), "hour": ("3600", "s"), "percent": ("0.01", "1"),
}  # fmt: skip
_WORDS = {name: name for name in _SYMBOLS.values()} | {"amp": "ampere", "sec": "second", "metre": "meter"}
_RESPELLED = {"uf": "uF", "μf": "uF", "nf": "nF", "pf": "pF", "hz": "Hz", "khz": "kHz"}
_CELSIUS = ("degC", "°C", "celsius")
_DEGREE = re.compile(r"(?:°\s?C|\bdegC|\bcelsius)(?![^\W\d])")
_DIFFERENCE = "delta_K"
_KINDS = {
    "V": "a voltage", "A": "a current", "ohm": "a resistance", "S": "a conductance", "F": "a capacitance",
    "H": "an inductance", "C": "a charge", "s": "a time", "Hz": "a frequency", "W": "a power",
    "J": "an energy", "K": "a temperature", "m": "a length",
}  # fmt: skip
_BASE_UNITS = {
    "[mass]": "kg", "[length]": "m", "[time]": "s", "[current]": "A", "[temperature]": "K", "[substance]": "mol",
}  # fmt: skip
_EXAMPLES = {"ohm": "5 kohm", "F": "2 pF", "A": "100 uA", "s": "1 us", "S": "10 uS", "K": "325 K"}

_NUMBER = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?)\s*(.*)", re.DOTALL)
_INFIX = re.compile(r"^([0-9]+)([pnuμkKMG])([0-9]+)(?![0-9.])")  # 4k7
_FACTOR = re.compile(r"([^\W\d]+|%|1)(?:(?:\^|\*\*)?([+-]?[0-9](?:\.[0-9]+)?))?")
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴-⁹]+")
_LONGEST_TEXT = 100


@dataclass(frozen=True)
class Dimension:
    """Powers of the base dimensions, such as (("[time]", -1),)."""

    powers: tuple[tuple[str, Fraction], ...] = ()

    def __mul__(self, other: Dimension) -> Dimension:
        total = dict(self.powers)
        for base, power in other.powers:
            total[base] = total.get(base, Fraction(0)) + power
        return Dimension(tuple(sorted(item for item in total.items() if item[1])))

    def __pow__(self, exponent: float) -> Dimension:
        ratio = Fraction(exponent).limit_denominator(1000)
        return Dimension(tuple((base, power * ratio) for base, power in self.powers if ratio))

    def __truediv__(self, other: Dimension) -> Dimension:
        return self * other**-1

    def __str__(self) -> str:
        in_base_units = " ".join(f"{_BASE_UNITS[base]}^{float(power):g}" for base, power in self.powers)
        return _spellings().get(self, in_base_units)

    def describe(self) -> str:
        """Return a phrase for messages, such as "a capacitance"."""
        return _KINDS.get(str(self), f"a value in {self}") if self.powers else "a plain number"


DIMENSIONLESS = Dimension()


@functools.cache
def _spellings() -> dict[Dimension, str]:
    """Return the plainest way to write each common dimension."""
    named = {symbol: dimension_of(symbol) for symbol in _KINDS}
    simple = ["s", "V", "A", "K", "W", "m", "F", "ohm"]
    spellings = [
        ("1", DIMENSIONLESS),
        *named.items(),
        *((f"{a}/{b}", named[a] / named[b]) for b in simple for a in simple),
        *((f"{a}*{b}", named[a] * named[b]) for a in simple for b in simple),
    ]
    return {dimension: text for text, dimension in reversed(spellings)}


def _normalise(text: str) -> str:
    # NFKC alone would turn "10²" into "102".
    text = _SUPERSCRIPTS.sub(lambda match: "^" + match[0], text)
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip()


def _simple_unit(word: str) -> tuple[Decimal, Dimension]:
    word = _RESPELLED.get(word, word)
    for prefix, power in [("", 0), *PREFIXES.items()]:
        rest = word.removeprefix(prefix)
        name = _SYMBOLS.get(rest) or _WORDS.get(rest.lower()) or _WORDS.get(rest.lower().removesuffix("s"))
        if name and word.startswith(prefix):
            factor, definition = _BASES.get(name) or _DERIVED[name]
            # A definition is in unprefixed SI, so only its dimension counts.
            dimension = (
                Dimension(((definition, Fraction(1)),)) if name in _BASES else dimension_of(definition)
            )
            return Decimal(factor).scaleb(power), dimension
    raise DevsimError(f"{quote(word)} is not a unit")


@functools.lru_cache(maxsize=512)
def _compound_unit(text: str) -> tuple[Decimal, Dimension]:
    """Return the factor to SI and the dimension of "kohm", "W/(m K)" or "A/V^2"."""
    factor, dimension = Decimal(1), DIMENSIONLESS
    # Beside another unit, as in pJ/°C, a degree is a difference.
    in_kelvin = _DEGREE.sub("K", text) if re.search(r"[/*·⋅^]|\S\s+°C|\s+degC", text) else text
    for position, group in enumerate(in_kelvin.split("/")):
        group = group.strip()
        bracketed = group.startswith("(") and group.endswith(")")
        words = re.split(r"\s*(?:(?<!\*)\*(?!\*)|[·⋅\s])\s*", group[1:-1].strip() if bracketed else group)
        if position and len(words) > 1 and not bracketed:
            raise DevsimError(f"{quote(text)} is ambiguous without brackets, as in 'W/(m K)'")
        for word in words:
            match = _FACTOR.fullmatch(word)
            if not match or (match[1] == "1" and (match[2] or len(words) > 1)):
                raise DevsimError(f"{quote(text)} is not a unit")
            if match[1] != "1":
                exponent = Decimal(match[2] or 1) * (-1 if position else 1)
                word_factor, word_dimension = _simple_unit(match[1])
                factor *= word_factor**exponent
                dimension *= word_dimension ** float(exponent)
    return factor, dimension


def dimension_of(unit: str) -> Dimension:
    """Return the dimension of a unit that a model declares. It must be unprefixed SI."""
    if unit in ("", "1", "dimensionless"):
        return DIMENSIONLESS
    remedy = "Write an SI unit without a prefix, such as V, ohm, F or W/(m K); 1 for a plain number."
    try:
        factor, dimension = _compound_unit(_normalise("K" if unit == _DIFFERENCE else unit[:_LONGEST_TEXT]))
    except DevsimError as error:
        raise DevsimError(f"{error}. {remedy}") from None
    if factor != 1:
        raise DevsimError(f"{quote(unit)} is scaled, but bare numbers are always SI. {remedy}")
    return dimension


def si_unit(text: str) -> tuple[float, str]:
    """Return the factor from a written unit to SI, and the SI unit's name."""
    factor, dimension = _compound_unit(text := _normalise(text[:_LONGEST_TEXT]))
    if str(dimension) in _KINDS or not dimension.powers:
        return float(factor), str(dimension)
    symbols = [symbol for symbol in _SYMBOLS if _compound_unit(symbol) == (1, dimension)]
    return float(factor), symbols[0] if symbols else text if factor == 1 else str(dimension)


def _to_si(text: str, unit: str | None) -> float:
    if "," in text:
        raise DevsimError("a comma could mark decimals or thousands; use a point, and no separators")
    match = _NUMBER.fullmatch(_INFIX.sub(r"\1.\3\2", text)) if len(text) <= _LONGEST_TEXT else None
    if not match or re.fullmatch(r"[0-9.]+|[0-9._'^*+:-](?!/).*", match[2]):
        raise DevsimError("that is not one number followed by its unit")
    number, written = Decimal(match[1]), match[2]
    if not written:
        return float(number)
    if unit is None:
        return float(number * _compound_unit(written)[0])
    expected = dimension_of(unit)
    if written in _CELSIUS and expected == dimension_of("K"):
        return float(number if unit == _DIFFERENCE else number + Decimal("273.15"))
    if written in PREFIXES and written not in ("K", "c", "a") and str(expected) != written:
        return float(number.scaleb(PREFIXES[written]))
    written = "K" if written in _CELSIUS else "1" + written if written.startswith("/") else written
    factor, dimension = _compound_unit(written)
    if dimension != expected:
        celsius = " (for Celsius write degC)" if written == "C" and str(expected) == "K" else ""
        raise DevsimError(f"that is {dimension.describe()}{celsius}")
    return float(number * factor)


def parse_quantity(value: object, unit: str | None) -> float:
    """Return `value`, a number in SI or text such as "3 uF", as a finite float in `unit` (None: any)."""
    try:
        if isinstance(value, str):
            number = _to_si(_normalise(value), unit)
        elif isinstance(value, Real) and not isinstance(value, bool):
            number = float(value)
        else:
            raise DevsimError("that is not a number")
        if not math.isfinite(number):
            raise DevsimError("that is not finite")
    except (DevsimError, OverflowError) as error:
        expected = dimension_of(unit or "1")
        example = _EXAMPLES.get(str(expected), f"1.5 {expected}") if expected.powers else "0.5"
        raise DevsimError(
            f"got {quote(value)}: {error}. Write {expected.describe()}, such as '{example}'."
        ) from None
    return number


def format_quantity(value: float, unit: str, digits: int = 4) -> str:
    """Return text such as "4.499 us", which `parse_quantity` reads back."""
    dimension = dimension_of(unit)
    if not dimension.powers:
        return f"{value:.{digits}g}"
    symbol = str(dimension) if str(dimension) in _KINDS else unit
    numerator = symbol.partition("/")[0]  # which takes the prefix, as in pJ/K
    if numerator not in _KINDS or numerator == "K" or not 1e-18 <= abs(value) < 1e14:
        return f"{value:.{digits}g} {symbol}"
    rounded = Decimal(f"{value:.{digits - 1}e}")
    power = rounded.adjusted() // 3
    prefix = "afpnum kMGT"[power + 6].strip()
    return f"{rounded.scaleb(-3 * power).normalize():f} {prefix}{symbol}"
