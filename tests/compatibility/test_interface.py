"""A program that was written against a release keeps working."""

import json
import re
from pathlib import Path

import pytest

import devsim
from tests.compatibility.interface import PINNED, arguments, breaks, commands, current

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")


def test_nothing_public_has_gone_or_changed():
    assert not breaks(json.loads(PINNED.read_text("utf-8")), current())


def test_all_that_is_public_is_pinned():
    assert json.loads(PINNED.read_text("utf-8")) == current(), "run python -m tests.compatibility.interface"


def test_the_reference_lists_every_name_and_flag():
    flags = {flag.partition("=")[0] for each in commands().values() for flag in each if flag[0] == "-"}
    assert set(re.findall(r"--[a-z][a-z-]*", REFERENCE)) == flags | {"--help"}
    assert not [name for name in devsim.__all__ if f"`{name}`" not in REFERENCE]


@pytest.mark.parametrize(
    ("later", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, False),
        (lambda a, c=2, b=1: 0, True),
        (lambda a, b=2: 0, True),
        (lambda a, b=1, *, c: 0, True),
        (lambda x, b=1: 0, True),
    ],
)
def test_what_counts_as_a_break(later, broken):
    assert bool(breaks({"f": arguments(lambda a, b=1: 0)}, {"f": arguments(later)})) == broken
