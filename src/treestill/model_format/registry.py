"""Resolution of a model name to a directory: a path, a bundled model or an installed package.

A distribution registers a model in the entry-point group `treestill.models`. The entry point's
name is the model's name, and its value is the dotted path of the model directory, starting at a
top-level package: `de-news = "my_models.news"`. The package is located but never imported.
"""

from pathlib import Path

from treestill.errors import TreestillError
from treestill.io.streams import StrPath
from treestill.model_format.manifest import MANIFEST_FILE

BUNDLED_DIRECTORY = Path(__file__).parent.parent / "models"
ENTRY_POINT_GROUP = "treestill.models"
LARGE_SUFFIX = "-large"
"""An installed model of this suffix is the default teacher of its language's adaptations."""


def list_bundled_models() -> list[str]:
    """Return the names of the models that treestill itself contains."""
    return sorted(path.parent.name for path in BUNDLED_DIRECTORY.glob(f"*/{MANIFEST_FILE}"))


def list_models() -> list[str]:
    """Return the names of the bundled models and of the models in installed packages."""
    return sorted({*list_bundled_models(), *_find_packaged_models()})


def locate_model(name: StrPath) -> Path | None:
    """Return the directory of the model `name`, or None if there is no such model.

    A path takes precedence over a bundled model, and a bundled model over a package.
    """
    if (Path(name) / MANIFEST_FILE).is_file():
        return Path(name).resolve()
    if name in list_bundled_models():
        return BUNDLED_DIRECTORY / name
    return _find_packaged_models().get(name) if isinstance(name, str) else None


def is_model_reference(name: StrPath) -> bool:
    """Return whether `name` refers to a treestill model or run."""
    return bool(locate_model(name)) or _is_run(name)


def find_model(name: StrPath) -> Path:
    """Return the directory of the model `name`, or raise an error that says how to get it."""
    if directory := locate_model(name):
        return directory
    if _is_run(name):
        raise TreestillError(f"{name}: this is a run; its model is {Path(name, 'model')}")
    if Path(name).exists():
        raise TreestillError(f"{name}: not a model: {MANIFEST_FILE} is missing")
    raise TreestillError(
        f"{name}: no such model directory; the installed models are {', '.join(list_models())}"
    )


def _is_run(name: StrPath) -> bool:
    return Path(name, "model", MANIFEST_FILE).is_file()


def _find_packaged_models() -> dict[str, Path]:
    # These imports are slow, and loading a bundled model does not need them.
    from importlib.metadata import entry_points
    from importlib.util import find_spec

    directories: dict[str, Path] = {}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        package, *subdirectories = entry_point.module.split(".")
        spec = find_spec(package)  # For a top-level name, this executes no code of the package.
        for location in (spec and spec.submodule_search_locations) or ():
            if (directory := Path(location, *subdirectories)).joinpath(MANIFEST_FILE).is_file():
                directories.setdefault(entry_point.name, directory.resolve())
    return directories
