"""A command's options as flags and arguments, and their values as an experiment's settings."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.config.field import Field, split_assignment
from devsim.config.options import REQUIRED, Option
from devsim.errors import DevsimError


def flag_of(option: Option) -> str:
    return option.flag or f"--{option.name.replace('_', '-')}"


def typer_option(option: Option) -> Any:
    if option.positional:
        return typer.Argument(metavar=option.metavar, help=option.help)
    later = f"  [default: {option.default:g}]" if option.unset else ""
    return typer.Option(flag_of(option), metavar=option.metavar, help=option.help + later)


def with_options(
    function: Callable[..., Any],
    options: Sequence[Option],
    body: Callable[..., None],
    without: Collection[str] = (),
) -> Callable[..., None]:
    """Return `body` for Typer, named as `function`, with `options` for its `**flags` and `without` some of its own."""

    def call(**values: Any) -> None:
        body(**values)

    own = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(body).parameters.values()
        if each.kind != each.VAR_KEYWORD and each.name not in without
    ]
    parameters = [*map(_parameter, options), *own]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__name__, call.__doc__ = function.__name__, (function.__doc__ or "").partition("\n")[0]
    return call


def _parameter(option: Option) -> inspect.Parameter:
    many = option.repeated or option.word_type is Mapping
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=REQUIRED if option.required else None if option.unset else option.default,
        annotation=Annotated[list[str] if many else option.word_type, typer_option(option)],
    )


def settings_of(name: str, options: Sequence[Option], flags: Mapping[str, Any]) -> Field:
    """Return what the command line of the command `name` states, as an experiment file would."""
    stated = {key: value for key, value in flags.items() if value not in (None, [])}
    stated |= {o.name: assignments(flag_of(o), flags[o.name]) for o in options if o.word_type is Mapping}
    if "hold_out" in flags:
        paired = {o.name: stated.pop(o.name, []) for o in options if o.per_file and o.repeated}
        stated |= _fit_data(stated["data"], stated.get("hold_out", []), paired)
    settings = Field.of(stated, name)
    if "parameters" in stated:
        settings.value["parameters"] = Field.of(stated["parameters"], "--set")
    return settings


def assignments(flag: str, texts: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in (split_assignment(text, flag) for text in texts or ()):
        if found.setdefault(key, value) != value:
            raise Field(None, flag, key).error(f"got both {found[key]!r} and {value!r}. Keep one.")
    return found


def _fit_data(files: list[str], held_out: list[str], paired: dict[str, list[str]]) -> dict[str, Any]:
    """Pair a command line's files with its drives and the like. One that is named and also held out is not fitted."""
    fitted = [
        name for name in files if Path(name).resolve() not in [Path(other).resolve() for other in held_out]
    ]
    named = files + [name for name in held_out if len(fitted) == len(files)]
    own: dict[Path, dict[str, str]] = {Path(name).resolve(): {} for name in named}
    for key, texts in paired.items():
        if len(texts) not in (0, 1, len(named)):
            raise DevsimError(
                f"--{key}: got {len(texts)} for {len(named)} files. Write one for all, or one for each."
            )
        for name, text in zip(named, texts * len(named), strict=False):
            own[Path(name).resolve()][key] = text
    return {
        key: [{"file": name, "drive": None} | own.get(Path(name).resolve(), {}) for name in names]
        for key, names in (("data", fitted), ("hold_out", held_out))
    }
