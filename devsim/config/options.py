"""A command's options, read from the annotated signature of its Python function.

The command line's flags, an experiment file's keys and the docstring's list of arguments are all made from it.
"""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from devsim.config.field import Field

REQUIRED: Any = inspect.Parameter.empty
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    """What a signature cannot say of an argument. It stands in the argument's `Annotated`."""

    help: str  # what it is, with its unit or an example; shown by --help and in the docstring
    metavar: str | None = None
    flag: str | None = None  # where it is not the argument's name
    positional: bool = False  # on the command line
    repeated: bool = False  # the flag may be given several times
    required: bool = False  # the flag is, though the argument has a default
    unset: bool = False  # a flag that is left out states nothing, and the default applies later
    per_file: bool = False  # each of a fit's files may have its own value of this

    # These come from the signature.
    name: str = ""
    default: Any = REQUIRED
    type: Any = str

    @property
    def word_type(self) -> Any:
        """What the command line reads: bool, int, float, Mapping for KEY=VALUE, or else text."""
        members = get_args(self.type) if get_origin(self.type) in (Union, UnionType) else (self.type,)
        first, *others = (get_origin(member) or member for member in members if member is not NoneType)
        return first if first in (bool, int, float, Mapping) and not others else str


def command(function: _Function) -> _Function:
    """Take the options from a function whose every argument is `Annotated[TYPE, Option(...)]`."""
    signature, options, plain = inspect.signature(function), [], []
    for name, parameter in signature.parameters.items():
        hint, option = get_args(parameter.annotation)
        options.append(replace(option, name=name, default=parameter.default, type=hint))
        plain.append(parameter.replace(annotation=hint))  # so that help() stays legible
    vars(function).update(options=tuple(options), __signature__=signature.replace(parameters=plain))
    function.__doc__ = _with_arguments(inspect.getdoc(function) or "", options)
    return function


def _with_arguments(docstring: str, options: list[Option]) -> str:
    """Return the docstring with an "Args:" section, which goes before "Returns:" if there is one."""
    entries = (
        textwrap.fill(f"{option.name}: {option.help}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for option in options
    )
    description, heading, returned = docstring.partition("\n\nReturns:")
    return "\n".join([description, "", "Args:", *entries]) + heading + returned


def options_of(function: Callable[..., Any]) -> tuple[Option, ...]:
    return vars(function)["options"]


def with_defaults(function: Callable[..., Any], stated: Field) -> Field:
    """Return the settings, with the function's default for each that is not stated."""
    defaults = {
        option.name: stated.get(option.name, option.default)
        for option in options_of(function)
        if option.default is not REQUIRED
    }
    return replace(stated, value=defaults | stated.mapping())
