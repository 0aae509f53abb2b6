import copy
import dataclasses
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.files import shipped
from tests.support import MODELS

GOOD = "format: 1\nmodel: rc_lif\nparameters:\n  R_d: 5k\n  C_m: 3 µF\n  R_s: 1.5\n  V_th: 0.8 V\ndt: 1 us\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return devsim.load_profile(tmp_path / "mine.yaml")


@pytest.mark.parametrize("name", shipped("device_profiles"))
def test_built_in_profiles_state_their_source_and_survive_copying(name):
    profile = devsim.load_profile(name)
    assert profile.source
    assert pickle.loads(pickle.dumps(profile)) == copy.deepcopy(profile) == profile


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 µF", "3 mV", r"line 5: parameters.C_m: got '3 mV': that is a voltage. Write a capacitance"),
        ("  R_s: 1.5\n", "", r"line 3: parameters: R_s \(series resistor\) is missing. Add"),
        ("R_s:", "Rs:", r"line 6: parameters.Rs: .*Did you mean 'R_s'"),
        ("dt:", "dtt:", r"line 8: dtt: unknown key. Did you mean 'dt'"),
        ("5k", "-5k", r"line 4: parameters.R_d: got -5 kohm. Write a value above 0"),
        (
            "0.8 V",
            "-1 V",
            r"line 3: parameters: got V_reset = 0 V, V_th = -1 V. Write values for which V_reset < V_th",
        ),
        ("1.5", "1,5", r"line 6: parameters.R_s: got '1,5': a comma"),
        ("1.5", "{value: 1,5}", r"line 6: .*a comma starts a new key"),
        ("1.5", "{value: 1.5, spread: 5}", r"line 6: parameters.R_s.spread: got '5'. Write a share"),
        ("1.5", "", r"line 6: parameters.R_s: got None"),
        ("1.5\n", "1.5\n  R_s: 2\n", r"line 7: parameters.R_s: this key is also on line 6"),
        ("  R_d", "\tR_d", r"line 4: not valid YAML.*tabs"),
        ("rc_lif", "rc_lfi", r"line 2: model: .*Did you mean 'rc_lif'"),
        ("format: 1", "format: 2", r"line 1: format: .*Upgrade devsim"),
        ("1 us", "0", r"line 8: dt: got '0'. Write a value above 0"),
        ("1 us", "!!python/object/apply:os.getcwd []", r"line 8: dt: the tag .* is not allowed"),
        ("1 us", "1 us\nsubsteps: 2.5", r"line 9: substeps: got '2.5'. Write a whole number"),
        ("1 us", "1 us\n---\ndt: 2 us", r"line 10: a second document"),
    ],
)
def test_a_bad_profile_names_file_line_key_and_remedy(tmp_path, old, new, message):
    with pytest.raises(devsim.DevsimError, match=r"mine\.yaml, " + message):
        load(tmp_path, GOOD.replace(old, new))


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 300_000, "larger than 256 KiB"),
        ("a: " + "[" * 5000, "more than 20 levels"),
        ("a: &a 1\nb: [" + "*a, " * 101 + "]", "more than 100 aliases"),
        (BOMB, "once aliases are expanded"),
        ("a: &a [*a]", "no finished anchor"),
        ("", "empty"),
        ("a: \0", "control character"),
    ],
    ids=range(7),
)
def test_oversized_and_broken_files_are_refused(tmp_path, text, message):
    with pytest.raises(devsim.DevsimError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_files(tmp_path, encoding):
    assert load(tmp_path, GOOD.replace("\n", "\r\n").replace(" ", "\xa0"), encoding).parameters["C_m"] == 3e-6


@given(st.floats(1e-30, 1e30), st.sampled_from(["1e-12", "1.0e6", "1e+3"]))
def test_saving_keeps_every_number_exactly(tmp_path, value, text):
    profile = load(tmp_path, GOOD.replace("5k", text)).replace(
        C_m={"value": value, "spread": "5 %"}, reset="soft"
    )
    profile.save(tmp_path / "saved.yaml", overwrite=True)
    again = devsim.load_profile(tmp_path / "saved.yaml")
    assert again == profile
    assert (again.parameters["R_d"], again.parameters["C_m"], again.spread["C_m"]) == (
        float(text),
        value,
        0.05,
    )


def test_saving_does_not_overwrite_unasked(tmp_path):
    with pytest.raises(devsim.DevsimError, match="exists"):
        load(tmp_path, GOOD).save(tmp_path / "mine.yaml")


def test_profiles_are_immutable_and_replace_checks():
    profile = devsim.load_profile("vo2_rc")
    assert (profile.replace(R_s="2 ohm").parameters["R_s"], profile.parameters["R_s"]) == (2, 1.5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        profile.dt = 1
    with pytest.raises(TypeError):
        profile.parameters["R_s"] = 2
    with pytest.raises(devsim.DevsimError, match="Did you mean 'C_m'"):
        profile.replace(Cm=1)


def test_a_model_path_is_relative_to_the_profile(tmp_path):
    (tmp_path / "own.yaml").write_text(shipped("device_profiles/models")["rc_lif"].read_text())
    assert load(tmp_path, GOOD.replace("rc_lif", "own.yaml")).model.name == "own"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "- i) / C_m",
            "- i)",
            r"line 17: model.equations\[1\]: .* is a current, but this must be a value in V/s",
        ),
        ("v_in - v)", "v_in - 1)", r"'v_in' is a voltage, but '1' is a plain number"),
        ("v / R_on", "v / R_onn", r"line 16: .*Did you mean 'R_on'"),
        ("v / R_on", "exp(v) * i", "defined in a circle"),
        ("v / R_on", "exp(v) * v / R_on", r"argument of exp\(\) must be a plain number"),
        ("where(closed == 1", "where(closed", "not a condition"),
        (
            "v >= V_th",
            "v >= R_s",
            r"line 19: model.events.spike.when: 'v' is a voltage, but 'R_s' is a resistance",
        ),
        ("v >= V_th", "v >= V_th and v > 0", "one inequality"),
        ("[closed = 1]", "[closed = 2]", "may leave its values"),
        ("[closed = 1]", "[v = R_s]", "must be a voltage"),
        ("[closed = 1]", "[R_s = R_on]", "not a state"),
        ("when: v <= V_hold", "after: spike", "'delay' is missing"),
        ("v: {unit: V}", "v: {unit: V, start: 3 ohm}", "that is a resistance"),
        ("v: {unit: V}", "R_s: {unit: V}", "already declared"),
        ("V_th: {unit: V}", "lambda: {unit: V}", "part of the language"),
        *(
            ("v / R_on", attack, "cannot contain|not a function|not an expression")
            for attack in (
                "__import__('os').getcwd()",
                "v.real",
                "eval('1')",
                "[v][0]",
                "(y := v)",
                "f'{v}'",
                "v; 1",
            )
        ),
        ("v / R_on", "v**9**9**9", "exponent"),
        ("v / R_on", "-" * 500 + "v", "operations deep"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, old, new, message):
    text = (MODELS / "switch.yaml").read_text()
    assert old in text
    with pytest.raises(devsim.DevsimError, match=message):
        load(tmp_path, text.replace(old, new, 1))
