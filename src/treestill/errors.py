"""The exception that reports invalid input to users."""

from collections.abc import Iterator
from contextlib import contextmanager


class TreestillError(ValueError):
    """Invalid input, settings or files. The message names the location and the cause.

    A message refers to a parameter of the Python API by its name in backticks. The names in
    `parameter` are those that the command line replaces with its own options.
    """

    def __init__(self, message: str, parameter: str | tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.parameters = (parameter,) if isinstance(parameter, str) else parameter


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the block into an error that names the missing `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TreestillError(
            f"this needs {error.name}, which comes with the extra treestill[{extra}]: "
            f'run pip install ".[{extra}]" in a clone of treestill'
        ) from None
