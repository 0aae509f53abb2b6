"""What a column's heading says: its quantity and its unit."""

from __future__ import annotations

import functools
import re
import unicodedata
from dataclasses import dataclass, replace

from devsim.config.units import PREFIXES, si_unit
from devsim.errors import DevsimError

UNIT_OF = {
    "time": "s", "voltage": "V", "current": "A", "resistance": "ohm", "conductance": "S",
    "temperature": "K", "frequency": "Hz",
}  # fmt: skip
_QUANTITY_IN = {unit: quantity for quantity, unit in UNIT_OF.items()}
_WORDS = {
    "index": r"^(index|sequence|samples?|points?|pulses?|rows?|no|nr|n|#)( ?(no|nr|number|index|count|#))?\.?$",
    "time": r"time(?!r)|\bzeit|\btemps\b|\btiempo|^x[-_ ](axis|value)$|[时時][间間刻]|시간",
    "temperature": r"\btemp(?!s\b)|[温溫]度|온도",
    "frequency": r"\bfreq|\bfréq|^f$|^f osc$|[频頻]率|周波数|주파수",
    "resistance": r"resist|widerstand|^r$|^res$|[电電]阻|抵抗|저항",
    "conductance": r"conduct|^g$|电导|電導",
    "current": r"\bcurr|\bstrom|\bcourant|#branch$|[电電]流|전류",
    "voltage": r"\bvolt|\bspannung|\btension|\bpotential|^bias$|^u$|[电電][压圧壓]|전압",
}
# V, Vd, V_in, V(out), VF, AV, DrainV, SMU1 V; and the same with I.
_SYMBOL = (
    r"(?i:{0})([_ ]\w+|\d+|[a-zA-Z]{{1,2}}\d?|out|meas|source|src|bias|\(.*\))?"
    r"|[A-Z]([a-z]*|MU\d[ .:_]?){0}(\(\d+\))?"
)
_SYMBOLS = {"voltage": re.compile(_SYMBOL.format("V")), "current": re.compile(_SYMBOL.format("I"))}
_CHANNEL = re.compile(
    r"(?i)(ch(an(nel)?)?|c|ref|math|.*\bai) ?[\d]+( \d+)?|channel [a-h]|ampl(itude)?|(dac|scope)[_ ]ch\d+([_ ]set)?"
)
_BRACKETS = r"\(([^()]*(?:\([^()]*\))?)\)|\[([^\[\]]*)\]|\{([^{}]*)\}|<([^<>]*)>"
_BRACKETED = re.compile(rf"(.*?)\s*(?:{_BRACKETS})\s*(\d*|\.\d+)")
_TRAILING = re.compile(
    r"(.*?)(?:[\s_]+in[\s_]+|^in\s+|\s*[/,:-]\s*|[_ .]+|(?<=\d)(?=[^\W\d]))([^\s/,:._\d-]+)\.?"
)
_WIDE_BRACKETS = str.maketrans("【〔〖「『〈《】〕〗」』〉》", "[" * 7 + "]" * 7)
_CJK_PREFIXES = {"": "", "毫": "m", "微": "u", "纳": "n", "奈": "n", "皮": "p", "千": "k", "兆": "M"}
_CJK_PREFIXES |= {"ミリ": "m", "マイクロ": "u", "ナノ": "n"}
_CJK_UNITS = {
    "秒": "s",
    "伏": "V",
    "伏特": "V",
    "安": "A",
    "安培": "A",
    "欧": "ohm",
    "欧姆": "ohm",
    "赫兹": "Hz",
}
_RESPELLED = {p + u: prefix + unit for p, prefix in _CJK_PREFIXES.items() for u, unit in _CJK_UNITS.items()}
_RESPELLED |= {"hr": "h", "hrs": "h", "mins": "min", "分": "min", "分钟": "min", "小时": "h"}
# Outside a unit's brackets, "x1000" may say what was done to the numbers or what is to be done to them.
_FACTOR = re.compile(
    r"(?i)(?:(?<![a-z\d])x|[×*/÷])\s*\(?(?:10+(?![\dx])|0?\.0*1|1e)|[×*÷]\s*\d|x1000|(?<![a-z\d.])10+ ?x(?![a-z\d])"
    r"|(?<![a-z\d])(?:1(?:\.0*)?e[-+]?\d|10(?:\^|\*\*|-\d)|e[-+]\d)"
    r"|(?<![a-z])(?:log|ln|lg|sqrt)(?:10)?\s*[(|]|^log(?:10)?[ _]"
)
_SCALE_WORDS = re.compile(
    r"(?i)ticks?|counts?|cts|adc|lsb|codes?|bits?|div|au|arb|norm(ali[sz]ed)?|scaled|log|ln|db[a-z]{0,2}|pct|percent|"
    r"ppm|days?|frames?|clocks?|clk|jiffies|(femto|pico|nano|micro|mill?i|kilo|mega)\w*|meg|thousands?|[munp]s[a-z]{1,3}"
)
_CONDITION = re.compile(r"(?:@|\bat\b|_at_|\b\w+\s?=)\s*(?:\w+\s?=\s?)?[-+]?\d[\d.eE+-]*\s?[^\W\d]*")
_DIFFERENCE = re.compile(
    r"[Δ∆δ]|(?i:delta|diff|\brise|change|increase|\berror|\bstd|uncert)|^dT(?![a-z])|^T\w*\s?[-−]\s?T"
)
# Brackets or a µ in another encoding come out as such signs.
GARBLED = re.compile("[¡-¯ƒ\ufffd].*")
_MULTIPLIER = re.compile(r"[x×*]?\s*(?:1e|10\^?)\(?([-+]?\d{1,2})\)?\s*(.*)", re.IGNORECASE)
_DEGREES = {"c": (1.0, 273.15), "f": (5 / 9, 459.67 * 5 / 9)}


@dataclass(frozen=True)
class Unit:
    """A written unit: SI = factor * value + offset. One that is not `known` stays as it was written."""

    name: str
    factor: float = 1.0
    offset: float = 0.0
    known: bool = True

    @property
    def quantity(self) -> str:
        return _QUANTITY_IN.get(self.name, "")


def _plain(text: str) -> str:
    """Return full-width letters and brackets, signs such as ㎳, and raised digits in their ASCII forms."""
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", text).translate(_WIDE_BRACKETS)
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").strip()


@functools.lru_cache(maxsize=4096)
def read_unit(text: str, quantity: str = "") -> Unit | None:
    """Return the unit that `text` spells, or None. `quantity` settles such as S for seconds."""
    text = re.sub(r"^[(\[{<](.*)[)\]}>]$", r"\1", _plain(text)).strip()
    text = re.sub(r"(?i)^(in\s+|units?\s*[:=]\s*|[单單単]位\s*:?\s*)", "", text)
    text = _RESPELLED.get(text, text)
    text = re.sub(r"(?i)(?<=\w)\s+(dc|ac|rms)$|(?<=[VA])(dc|rms)$", "", text)
    if (scaled := _MULTIPLIER.fullmatch(text)) and (unit := read_unit(scaled[2], quantity)):
        return replace(unit, factor=unit.factor * 10.0 ** int(scaled[1]))
    degrees = re.fullmatch(r"(?i)(?:(°|o|deg(?:rees?)?\.?)[ _]?)?(c|f|celsius|fahrenheit)", text)
    if degrees and (degrees[1] or len(degrees[2]) > 1 or quantity == "temperature"):
        return Unit("K", *_DEGREES[degrees[2][0].lower()])
    # Instruments that write in one case mean milli by MA, and seconds by S.
    if loose := re.fullmatch(r"(?i)([munpμµ]?)([va]|s(?:ec)?)", text):
        siemens = loose[2] == "S" and quantity != "time"
        text = loose[1].lower() + ("S" if siemens else "s" if loose[2][0] in "sS" else loose[2].upper())
    if re.fullmatch(r"(?![cmμun]?m[23]$)[^\W\d]+\d", text):  # V1 and V2 are names
        return None
    if text in ("g", "%"):  # more often an acceleration than a mass; a share is best left as it is
        return Unit(text)
    try:
        factor, name = si_unit(text)
    except DevsimError:
        return None
    return Unit(name, factor) if name != "1" else None


def suffix_unit(text: str) -> Unit | None:
    """Return the unit after a number, where a prefix may stand alone: the m of 1.5m."""
    if len(text) == 1 and text.replace("µ", "μ") in "fpnuμmkMG":
        return Unit("", 10.0 ** PREFIXES[text.replace("µ", "μ")])
    return read_unit(text)


def quantity_named(name: str) -> str:
    """Return the quantity that a name without its unit stands for, or ""."""
    words = name.lower().replace("_", " ").strip()
    for quantity, pattern in _WORDS.items():
        if re.search(pattern, words) and not re.search(r"^d\w+/d|densit|coeff|ivit", words):
            return quantity
    if name == "t":
        return "time"
    if part := re.fullmatch(r"[A-Za-z]\w*[.:]([A-Za-z]\w*)", name):  # an instrument's, such as smua.V
        return quantity_named(part[1])
    return next((quantity for quantity, symbol in _SYMBOLS.items() if symbol.fullmatch(name)), "")


def is_channel(name: str) -> bool:
    """Is this an oscilloscope's input, which reads volts unless the file says otherwise?"""
    return bool(_CHANNEL.fullmatch(name))


def has_factor(name: str) -> bool:
    """Does a heading scale its numbers, as in "Time x1e-3", other than in a unit's own brackets?"""
    name = _CONDITION.sub("", _plain(name))
    return bool(_FACTOR.search(re.sub(_BRACKETS, lambda m: "()" if read_unit(m[0]) else m[0], name)))


def unit_under(name: str, unit: Unit | None) -> Unit | None:
    """Return what a unit means under this heading: a difference of 25 °C is 25 K."""
    return replace(unit, offset=0.0) if unit and unit.offset and _DIFFERENCE.search(name) else unit


@functools.lru_cache(maxsize=4096)
def read_label(name: str) -> tuple[str, Unit | None]:
    """Return the quantity that a heading names, or "", and the unit in it.

    What might be a unit or a factor, but cannot be read for certain, gives a unit that is not `known`.
    """
    plain = _CONDITION.sub("", _plain(name[:200])).strip(" ,_")
    stem, slash, rest = (part.strip() for part in plain.partition("/"))
    quantity = quantity_named(stem) if slash and _MULTIPLIER.match(rest) and not has_factor(stem) else ""
    if quantity and (unit := read_unit(rest, quantity)):  # I / 10^-3 A
        return quantity, unit
    quantity, unit = _bracketed(plain) or _unbracketed(plain)
    if (factor := _FACTOR.search(plain)) and has_factor(plain):
        quantity = (unit.quantity if unit else "") or quantity or quantity_named(plain[: factor.start()])
        if quantity or unit or is_channel(plain[: factor.start()].strip(" _")):
            return quantity, Unit(plain[factor.start() :], known=False)
    if quantity and not re.search(_BRACKETS, plain) and (garbled := GARBLED.search(name)):
        return quantity, Unit(garbled[0], known=False)
    return quantity, unit_under(name, unit)


def _bracketed(name: str) -> tuple[str, Unit | None] | None:
    if not (match := _BRACKETED.fullmatch(name)):
        if followed := re.fullmatch(r"(.*[)\]}>])([^()\[\]{}<>]+)", name):  # Current (mA) of SMU1
            quantity, unit = read_label(followed[1])
            if unit and (unit.known or quantity) and not re.match(r"\s*/", followed[2]):
                return quantity or quantity_named(followed[2]), unit
        return None
    stem, written = match[1], next(filter(None, match.groups()[1:5]), "").strip()
    if not written or written.isdigit():
        is_factor = re.fullmatch("1000+", written)
        quantity, unit = read_label(stem) if stem else ("", None)
        return quantity, Unit(written, known=False) if is_factor and quantity and not unit else unit
    is_degrees = re.fullmatch("[Δ∆d]?T", stem) and written in ("C", "F")
    quantity = quantity_named(stem) or ("temperature" if is_degrees else "")
    unit = read_unit(written, quantity)
    # SPICE's V(a) and I(V) name a node or a part.
    is_spice = stem.lower() in ("v", "i") and match[2] and re.fullmatch(r"[A-Za-z0-9_.:,#+-]+", written)
    if is_spice and (unit is None or unit.quantity != quantity):
        return quantity, None
    if unit is None and stem and (inner := read_label(stem))[1]:
        return inner
    is_remark = not quantity and len(written) > 6
    return quantity, unit or (None if is_remark else Unit(written, known=False))


def _bare_unit(word: str, quantity: str) -> Unit | None:
    """Return the unit that a word outside brackets spells. GV is a gate's voltage, and no gigavolt."""
    unit = read_unit(word, quantity)
    if not unit or not unit.quantity:
        return None
    return unit if unit.name not in ("V", "A", "s", "S") or 1e-16 < unit.factor < 4e3 else None


def _unbracketed(name: str) -> tuple[str, Unit | None]:
    if (match := _TRAILING.fullmatch(name)) and "/d" not in name:
        stem, word = match[1], match[2]
        quantity = quantity_named(stem)
        unit = _bare_unit(word, quantity)
        # Without brackets, the A of "Channel A" and the s of "V_s" are no units.
        explicit = re.search(r"(^|\s)in\s", name) or (
            not quantity and (len(word) > 1 or (word == "V" and name[-2] != "."))
        )
        is_plain = re.fullmatch(r"[pnuμm][VA]|(?i:volts?|amps?|amperes?)", word) and not stem[-1:].isdigit()
        if unit and len(stem) == 1 and re.fullmatch("[A-Z][av]", word):  # I_Na may be sodium's
            return quantity, Unit(word, known=False)
        if unit and (unit.quantity == quantity or explicit or is_plain):
            number = re.search(r"(?<![^\W_])(10+|\d*\.\d+)[ _]?$|(?<![^\W_])\d+$", stem)
            if number and (number[1] or name[len(stem)].isalpha()):  # "Time_10ms" may count tens of them
                return quantity, Unit(name[number.start() :], known=False)
            return quantity, unit
    quantity = quantity_named(name)
    if len(name) > 1 and name != "min" and (unit := _bare_unit(name, "")) and quantity in ("", unit.quantity):
        return quantity, unit
    return _remainder(name, quantity)


def _remainder(name: str, quantity: str) -> tuple[str, Unit | None]:
    """Look through a name's words for one that is its unit, or might be."""
    parted = re.sub(
        r"(?i)^(time(?:stamp)?|current|voltage|resistance|[时時][间間]|[电電][流压圧壓阻])", r"\1 ", name
    )
    parted = re.sub(r"(?<=[a-z]{3})(?<!mega|kilo|nano|pico)(?<!milli|micro)(?=[A-Z])", " ", parted)
    parted = re.sub(r"^(V(?=[nuμm]V$)|I(?=[pnuμm]A$)|t(?=[nuμm]s$))", r"\1 ", parted)
    words = re.findall(r"[^\W\d_]+|\d+|%", re.sub(r"(?i)\ba\.u\b", "au", parted))
    if not words or quantity == "index":
        return quantity, None
    named = quantity or (quantity_named(words[0]) if re.fullmatch(r"[tVIUR]", words[0]) else "")
    if not (quantity := named or ("voltage" if is_channel("".join(words[:2])) else "")):
        return "", None
    divided = re.fullmatch(r"(.+?)(?:\s*/\s*|\s+in\s+)(.+)", name)
    if divided and quantity_named(divided[1]) and not is_channel(divided[2]):
        return quantity, Unit(divided[2], known=False)
    rest = [word for word in words if quantity_named(word) != quantity or _bare_unit(word, quantity)]
    naming = [word for word in words if quantity_named(word) == quantity]
    rest = [word for word in rest if [word] != naming] if len(naming) < 2 else rest[naming[0] in rest[:1] :]
    for word in reversed(rest):
        unit, is_last = _bare_unit(word, quantity), word == words[-1]
        if unit and unit.quantity == quantity and (is_last or len(word) > 1) and word.lower() != "min":
            return quantity, unit
        is_prefix = is_last and len(words[0]) > 2 and re.fullmatch("[pnuμmkV%]|1000+", word)
        is_other = unit and re.fullmatch(r"[pnuμm][VAs]", word) and not re.search(rf"\d ?{word}", name)
        if is_prefix or is_other or _SCALE_WORDS.fullmatch(word):
            return quantity, Unit(word, known=False)
    return quantity_named(name), None
