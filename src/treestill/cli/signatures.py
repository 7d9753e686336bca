"""Click commands from annotated functions.

Parameters are declared as in typer. Typer itself is not used, because it validates them with
pydantic, whose import would be a quarter of the time to a first parse.
"""

import inspect
from collections.abc import Callable
from typing import Literal, Union, get_args, get_origin

import click


class Argument:
    """Declares a positional parameter in `Annotated`. A list takes any number of values."""

    def __init__(self, *, metavar: str | None = None, help: str = "") -> None:
        self.metavar = metavar
        self.help = help


class Option:
    """Declares an option in `Annotated`. A list can be repeated, and a `bool` is a flag.

    Without `flags`, the option is named after the parameter, and a `bool` also has `--no-NAME`.
    """

    def __init__(
        self,
        *flags: str,
        metavar: str | None = None,
        help: str = "",
        min: int | None = None,
        max: int | None = None,
        show_default: bool = True,
    ) -> None:
        self.flags = flags
        self.metavar = metavar
        self.help = help
        self.min = min
        self.max = max
        self.show_default = show_default


def build_command(name: str, function: Callable[..., None]) -> click.Command:
    """Return the command that calls `function`, whose docstring is its help.

    Each parameter must be `Annotated` with an `Argument` or an `Option`. Its type is `str`, `int`,
    `float`, `bool` or a `Literal`, or a list of these, and can be optional.
    """
    parameters = inspect.signature(function).parameters

    def invoke(**values: object) -> None:
        for key, value in values.items():
            if isinstance(value, tuple):
                values[key] = list(value) or parameters[key].default
        function(**values)

    return click.Command(
        name,
        callback=invoke,
        params=list(map(_build_parameter, parameters.values())),
        help=inspect.getdoc(function),
    )


def _build_parameter(parameter: inspect.Parameter) -> click.Parameter:
    annotation, declaration = get_args(parameter.annotation)
    if get_origin(annotation) is Union:
        (annotation,) = set(get_args(annotation)) - {type(None)}
    is_list = get_origin(annotation) is list
    if is_list:
        (annotation,) = get_args(annotation)
    value_type = _get_value_type(annotation, declaration)
    is_required = parameter.default is parameter.empty
    # Click takes an explicit None for a default, which would satisfy a required parameter.
    default = {} if is_required or is_list else {"default": parameter.default}
    if isinstance(declaration, Argument):
        return click.Argument(
            [parameter.name],
            required=is_required,
            type=value_type,
            nargs=-1 if is_list else 1,
            metavar=declaration.metavar,
            help=declaration.help,
            **default,
        )
    flag = parameter.name.replace("_", "-")
    is_flag = annotation is bool
    flags = declaration.flags or [f"--{flag}/--no-{flag}" if is_flag else f"--{flag}"]
    return click.Option(
        [parameter.name, *flags],
        required=is_required,
        type=value_type,
        is_flag=is_flag or None,
        multiple=is_list,
        metavar=declaration.metavar,
        help=declaration.help,
        show_default=declaration.show_default and parameter.default != "",
        **default,
    )


def _get_value_type(annotation: object, declaration: Argument | Option) -> object:
    if get_origin(annotation) is Literal:
        return click.Choice(get_args(annotation))
    if isinstance(declaration, Option) and (declaration.min, declaration.max) != (None, None):
        range_class = click.IntRange if annotation is int else click.FloatRange
        return range_class(declaration.min, declaration.max)
    return annotation
