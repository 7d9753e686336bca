"""Reading NumPy `.npz` archives that may be corrupt or expand without bound."""

import os
import zlib

import numpy as np

from treestill.arrays import Array
from treestill.errors import TreestillError
from treestill.io.streams import StrPath


def read_npz(path: StrPath, max_bytes: int) -> dict[str, Array]:
    """Return the arrays of a `.npz` archive by name. Pickled objects are rejected.

    Raises:
        TreestillError: The file is unreadable or corrupt, or its arrays exceed `max_bytes`.
    """
    from tokenize import TokenError
    from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            # zipfile bounds its output by the declared size only for these two methods.
            if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
                raise ValueError("expected stored or deflated members")
            byte_count = sum(member.file_size for member in members)
            if byte_count > max_bytes:
                raise ValueError(f"it expands to {byte_count:,} bytes; the limit is {max_bytes:,}")
            arrays = {}
            for member in members:
                with archive.open(member) as stream:
                    name = member.filename.removesuffix(".npy")
                    arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
            return arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise TreestillError(f"{os.fspath(path)}: {error.strerror}") from None
    except (
        BadZipFile,
        EOFError,
        MemoryError,  # an array header declares a shape that cannot be allocated
        OSError,
        OverflowError,
        RuntimeError,  # an encrypted member, or an unknown zip version
        SyntaxError,
        TokenError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        cause = str(error).partition("\n")[0][:200] or "unexpected end of file"
        raise TreestillError(f"{os.fspath(path)}: corrupt .npz archive: {cause}") from None
