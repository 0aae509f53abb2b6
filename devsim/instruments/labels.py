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
    "time": r"time(?!r)|\bzeit|\btemps\b|\btiempo|^x[-_ ](axis|value)$",
    "temperature": r"\btemp(?!s\b)",
    "frequency": r"\bfreq|\bfréq|^f$|^f osc$",
    "resistance": r"resist|widerstand|^r$|^res$",
    "conductance": r"conduct|^g$",
    "current": r"\bcurr|\bstrom|\bcourant|#branch$",
    "voltage": r"\bvolt|\bspannung|\btension|\bpotential|^bias$|^u$",
}
# V, Vd, V_in, V(out), VF, AV, DrainV, SMU1 V; and the same with I.
_SYMBOL = (
    r"(?i:{0})([_ ]\w+|\d+|[a-zA-Z]{{1,2}}\d?|out|meas|source|src|bias|\(.*\))?"
    r"|[A-Z]([a-z]*|MU\d[ .:_]?){0}(\(\d+\))?"
)
_SYMBOLS = {"voltage": re.compile(_SYMBOL.format("V")), "current": re.compile(_SYMBOL.format("I"))}
_CHANNEL = re.compile(r"(?i)(ch(an(nel)?)?|c|ref|math|.*\bai) ?[\d]+( \d+)?|channel [a-h]|ampl(itude)?")
_BRACKETED = re.compile(r"(.*?)\s*(?:\(([^()]*(?:\([^()]*\))?)\)|\[([^\[\]]*)\]|\{([^{}]*)\})\s*(\d*|\.\d+)")
_TRAILING = re.compile(r"(.*?)(?:\s+in\s+|^in\s+|\s*[/,]\s*|[_ ]+|(?<=\d)(?=[^\W\d]))([^\s/,_\d]+)")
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


@functools.lru_cache(maxsize=4096)
def read_unit(text: str, quantity: str = "") -> Unit | None:
    """Return the unit that `text` spells, or None. `quantity` settles such as S for seconds."""
    text = unicodedata.normalize("NFKC", re.sub(r"^[(\[{<](.*)[)\]}>]$", r"\1", text.strip())).strip()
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
    return next((quantity for quantity, symbol in _SYMBOLS.items() if symbol.fullmatch(name)), "")


def is_channel(name: str) -> bool:
    """Is this an oscilloscope's input, which reads volts unless the file says otherwise?"""
    return bool(_CHANNEL.fullmatch(name))


def read_label(name: str) -> tuple[str, Unit | None]:
    """Return the quantity that a heading names, or "", and the unit in it."""
    if match := _BRACKETED.fullmatch(name):
        stem, written = match[1], (match[2] or match[3] or match[4] or "").strip()
        quantity = quantity_named(stem) or ("temperature" if stem == "T" and written in ("C", "F") else "")
        unit = read_unit(written, quantity)
        if not written or written.isdigit():
            return read_label(stem) if stem else ("", None)
        # SPICE's V(a) and I(V) name a node or a part.
        is_spice = stem.lower() in ("v", "i") and match[2] and re.fullmatch(r"[A-Za-z0-9_.:,#+-]+", written)
        if is_spice and (unit is None or unit.quantity != quantity):
            return quantity, None
        if unit is None and stem and (inner := read_label(stem))[1]:
            return inner
        is_remark = not quantity and len(written) > 6
        return quantity, unit or (None if is_remark else Unit(written, known=False))
    if match := _TRAILING.fullmatch(name):
        quantity = quantity_named(match[1])
        unit = read_unit(match[2], quantity)
        # Without brackets, the A of "Channel A" and the s of "V_s" are no units.
        explicit = re.search(r"(^|\s)in\s", name) or (not quantity and (len(match[2]) > 1 or match[2] == "V"))
        if unit and unit.quantity and (unit.quantity == quantity or explicit) and "/d" not in name:
            return quantity, unit
    unit = read_unit(name) if len(name) > 1 else None
    quantity = quantity_named(name)
    return quantity, unit if unit and unit.quantity and quantity in ("", unit.quantity) else None
