"""Packaging of a model as a wheel that registers it in the entry-point group."""

import base64
import csv
import hashlib
import io
import re
import zipfile
from pathlib import Path

from treestill import __version__
from treestill.errors import TreestillError
from treestill.io.atomic_writes import write_atomically
from treestill.io.streams import StrPath
from treestill.io.validation import check_paths
from treestill.model_format.manifest import Manifest
from treestill.model_format.registry import ENTRY_POINT_GROUP, find_model, list_bundled_models

_NAME = re.compile(r"[A-Za-z0-9]+([-_.][A-Za-z0-9]+)*")
_VERSION = re.compile(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*))*")
_FILE_MODE = 0o100644


def package(
    model: StrPath, output: StrPath, *, name: str | None = None, version: str = "1.0"
) -> Path:
    """Build a wheel of a model. Once it is installed, `treestill.load(name)` finds the model.

    The wheel contains only the model's data files, and has no dependencies.

    Args:
        model: A model directory, or the name of an installed model.
        output: The directory for the wheel. It is created if necessary.
        name: The name of the installed model; by default, that of its directory, or of its run.
        version: The wheel's version: integers separated by dots.

    Returns:
        The path of the wheel, `treestill_model_NAME-VERSION-py3-none-any.whl`.
    """
    directory = find_model(model)
    name = name or _get_default_name(model, directory)
    _check_name_and_version(name, version)
    if Path(output).resolve().is_relative_to(directory):
        raise TreestillError(f"{output}: `output` must be outside the model directory", "output")
    check_paths(output_directories=[output])
    manifest = Manifest.read(directory)
    manifest.verify_checksums(directory)

    package_name = "treestill_model_" + re.sub(r"[-.]", "_", name).lower()
    dist_info = f"{package_name}-{version}.dist-info"
    members: dict[str, Path | str] = {
        **{f"{package_name}/model/{file}": directory / file for file in manifest.files},
        f"{dist_info}/METADATA": _format_metadata(package_name, name, version, manifest),
        f"{dist_info}/WHEEL": (
            f"Wheel-Version: 1.0\nGenerator: treestill {__version__}\n"
            "Root-Is-Purelib: true\nTag: py3-none-any\n"
        ),
        f"{dist_info}/entry_points.txt": f"[{ENTRY_POINT_GROUP}]\n{name} = {package_name}.model\n",
    }
    Path(output).mkdir(parents=True, exist_ok=True)
    path = Path(output, f"{package_name}-{version}-py3-none-any.whl")
    _write_wheel(path, members, record_name=f"{dist_info}/RECORD")
    return path


def _get_default_name(model: StrPath, directory: Path) -> str:
    if not Path(model).is_dir():
        return str(model)
    is_run_model = directory.name == "model" and (directory.parent / "run.json").exists()
    return directory.parent.name if is_run_model else directory.name


def _check_name_and_version(name: str, version: str) -> None:
    if not _NAME.fullmatch(name):
        raise TreestillError(
            f"invalid model name {name!r}: set `name` to ASCII letters and digits, "
            "optionally separated by '-', '_' or '.'",
            "name",
        )
    if name in list_bundled_models():
        raise TreestillError(f"{name!r} is a bundled model's name: set another `name`", "name")
    if not _VERSION.fullmatch(version):
        raise TreestillError(
            f"invalid `version` {version!r}: expected integers separated by dots, as in 1.0",
            "version",
        )


def _format_metadata(package_name: str, name: str, version: str, manifest: Manifest) -> str:
    licence, credits = manifest.card.get("licence"), manifest.card.get("credits")
    fields = {
        "Metadata-Version": "2.1",
        "Name": package_name.replace("_", "-"),
        "Version": version,
        "Summary": f"The treestill model {name}",
        "License": " ".join((licence or "").split()),
    }
    headers = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    return f"{headers}\nLoad it with treestill.load({name!r}).\n\n{credits or ''}\n"


def _write_wheel(path: Path, members: dict[str, Path | str], record_name: str) -> None:
    """Write the files or texts `members`, and the `RECORD` file that lists their digests."""
    record = io.StringIO()
    record_writer = csv.writer(record, lineterminator="\n")
    with write_atomically(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, member in members.items():
            content = member.read_bytes() if isinstance(member, Path) else member.encode()
            _add_member(archive, name, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            record_writer.writerow([name, f"sha256={digest.decode()}", len(content)])
        record_writer.writerow([record_name, "", ""])
        _add_member(archive, record_name, record.getvalue().encode())


def _add_member(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    info = zipfile.ZipInfo(name)  # Its constant timestamp makes the wheel reproducible.
    info.external_attr = _FILE_MODE << 16
    archive.writestr(info, content, zipfile.ZIP_DEFLATED)
