import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim import DevsimError
from devsim.config.units import _SYMBOLS, _simple_unit, dimension_of, format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("3e-6", "F", 3e-6), ("5.0e3", "ohm", 5e3), ("1e+3", "ohm", 1e3), ("3uF", "F", 3e-6), ("3 µF", "F", 3e-6),
        ("3 μF", "F", 3e-6), ("3\u00a0uf", "F", 3e-6), ("5 kΩ", "ohm", 5e3), ("5 k\u2126", "ohm", 5e3),
        ("5k", "ohm", 5e3), ("5 kOhm", "ohm", 5e3), ("5 KOhms", "ohm", 5e3), ("4k7", "ohm", 4700), ("2meg", "ohm", 2e6),
        ("1 F", "F", 1), ("1 fF", "F", 1e-15), ("1 Mohm", "ohm", 1e6), ("1 mohm", "ohm", 1e-3), ("010 V", "V", 10),
        ("−70 mV", "V", -0.07), ("2 ms", "s", 2e-3), ("2 mS", "S", 2e-3), ("2 m", "m", 2), ("2 m", "V", 2e-3),
        ("68.5 °C", "K", 341.65), ("7.2 degC", "delta_K", 7.2), ("5 %", "1", 0.05), ("29 uA/V²", "A/V^2", 29e-6),
        ("3.5 W/(m K)", "W/(m*K)", 3.5), ("0.25 1/K", "1/K", 0.25), ("1 ohm cm", "ohm m", 0.01),
        ("3 microfarads", "F", 3e-6),
    ],
)  # fmt: skip
def test_means_what_an_engineer_means(text, unit, value):
    assert parse_quantity(text, unit) == value


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("1,5 V", "V"), ("1,500", "V"), ("1 000 ohm", "ohm"), ("1 1", "1"), ("9**9**9", "1"), ("10² V", "V"),
        ("1:30", "s"),
        ("68.5 C", "K"), ("3 mV", "F"), ("5 K", "ohm"), ("2 ms", "S"), ("nan", "V"), ("1e999", "V"), ("", "V"),
        ("1.2.3", "V"), ("0x10", "V"), (True, "V"), (None, "V"), (10**400, "V"), ("1 W/m K", "W/(m K)"), ("1 V 1", "V"),
    ],
)  # fmt: skip
def test_refuses_with_a_remedy(text, unit):
    with pytest.raises(DevsimError, match=r"got .*Write .*such as"):
        parse_quantity(text, unit)


def test_the_numerator_of_a_compound_unit_takes_the_prefix():
    written = {
        "J/K": "49.63 pJ/K",
        "W/(m K)": "49.63 pW/(m K)",
        "K/W": "4.963e-11 K/W",
        "m^2/s": "4.963e-11 m^2/s",
    }
    assert {unit: format_quantity(4.96278e-11, unit) for unit in written} == written


@pytest.mark.parametrize("unit", ["V", "ohm", "F", "s", "m", "K", "1", "A/V^2", "m/s", "s/V", "C/K", "H/m"])
@given(value=st.floats(1e-20, 1e16))
def test_formatted_values_read_back(value, unit):
    assert parse_quantity(format_quantity(value, unit, 17), unit) == pytest.approx(value, rel=1e-15, abs=0)


@given(st.text("0123456789.,e+-*/^() kmµVFΩ%²", max_size=12))
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(parse_quantity(text, "V"), float)
    except DevsimError as error:
        assert "Write a voltage" in str(error)


def test_a_declared_unit_has_no_prefix():
    with pytest.raises(DevsimError, match="bare numbers are always SI"):
        dimension_of("mV")


def test_every_unit_is_what_pint_says():
    registry = pint.UnitRegistry()
    for symbol, name in _SYMBOLS.items():
        base = registry.Quantity(1, name).to_base_units()
        for word in (symbol, name):
            factor, dimension = _simple_unit(word)
            assert float(factor) == pytest.approx(base.magnitude, rel=1e-15, abs=0), word
            assert dict(dimension.powers) == dict(base.dimensionality), word
