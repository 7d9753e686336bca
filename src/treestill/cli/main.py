"""The `treestill` command."""

import logging
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

import click

from treestill import __version__
from treestill.cli.process import configure_process, expand_wildcards, finalize_process
from treestill.cli.signatures import build_command
from treestill.errors import TreestillError

# The module of each command. Its function has the command's name.
COMMAND_MODULES = {
    "parse": "parsing",
    "convert": "parsing",
    "search": "search",
    "serve": "serving",
    "info": "models",
    "package": "models",
    "train": "training",
    "distill": "training",
    "select": "selection",
    "selftrain": "training",
    "embed": "training",
    "jackknife": "training",
    "labels": "analysis",
    "evaluate": "analysis",
    "compare": "analysis",
    "show": "analysis",
}

# Python parameters whose option has another name.
_PARAMETER_ALIASES = {"address": "ray"}


def build_group(command_name: str = "") -> click.Group:
    """Build the commands. If `command_name` is one of them, import and build only that."""
    group = click.Group(
        "treestill",
        help="Train and run fast, accurate Universal Dependencies parsers.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [command_name] if command_name in COMMAND_MODULES else COMMAND_MODULES:
        module = import_module(f"treestill.cli.{COMMAND_MODULES[name]}")
        group.add_command(build_command(name, getattr(module, name)))
    return click.version_option(__version__, message="treestill %(version)s")(group)


def _expand_list_options(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--raw a b` as `--raw a --raw b`, since click's options take one value each."""
    list_options = ("-m", "--model") if arguments[:1] == ["serve"] else ("--raw",)
    expanded: list[str] = []
    for argument in arguments:
        if len(expanded) > 1 and expanded[-2] in list_options and not argument.startswith("-"):
            expanded.append(expanded[-2])
        expanded.append(argument)
    return expanded


def _format_error(error: TreestillError, command_name: str) -> str:
    """Return the message of `error` with its parameters spelled as the command's options."""
    message = str(error)
    if not error.parameters or command_name not in COMMAND_MODULES:
        return message
    command = build_group(command_name).commands[command_name]
    spellings: dict[str | None, str] = {}
    for parameter in command.params:
        option = max(parameter.opts, key=len)
        if option.startswith("-"):
            spellings[parameter.name] = spellings[option.lstrip("-").replace("-", "_")] = option
        else:
            spellings[parameter.name] = (parameter.metavar or option).upper().strip("[].")

    def spell_option(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        option = spellings.get(name) or spellings.get(_PARAMETER_ALIASES.get(name, ""))
        if name not in error.parameters or not option:
            return match[0]
        return option if value in (None, "True") else f"{option} {value.strip('\'"')}"

    return re.sub(r"`(?P<name>\w+)(?:=(?P<value>[^`]+))?`", spell_option, message)


def run_command(arguments: Sequence[str]) -> int:
    """Run a command line in this process, and return its exit status."""
    command_name = arguments[0] if arguments else ""
    logger, handler = logging.getLogger("treestill"), logging.StreamHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        group = build_group(command_name)
        with (
            suppress(click.exceptions.Exit),  # After the help or the version.
            group.make_context("treestill", _expand_list_options(list(arguments))) as context,
        ):
            group.invoke(context)
        if sys.stdout is not None:
            sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except TreestillError as error:
        return _report(_format_error(error, command_name))
    except BrokenPipeError:
        return 1
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        return _report(f"{location}{error.strerror or error}")
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
    return 0


def _report(message: str) -> int:
    with suppress(OSError):
        print(f"treestill: {message}", file=sys.stderr)
    return 1


def main() -> None:
    """Configure the process for the command in `sys.argv`, run it, and exit."""
    arguments = expand_wildcards(sys.argv[1:])
    command_name = arguments[0] if arguments else ""
    configure_process(command_name)
    status = run_command(arguments)
    finalize_process(command_name)
    sys.exit(status)
