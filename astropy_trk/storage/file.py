"""Write a tree to an ASDF file, all or nothing, and read it back."""

import os
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import Any

import asdf

__all__ = ["FORMAT", "check_writable", "read_tree", "write_tree"]

FORMAT = 1
_KEY = "astropy_trk"


def check_writable(path: Any, overwrite: bool) -> Path:
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file in it.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to write {path.name} in.")
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} already exists. To replace it, pass overwrite=True.")
    return path


def write_tree(tree: dict[str, Any], path: Any, overwrite: bool) -> None:
    """Write beside the target and then rename, so that no reader ever sees half of a file."""
    target = check_writable(path, overwrite).resolve()
    draft = target.with_name(f".{token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            header = {"format_version": FORMAT, "package_version": version("astropy_trk")}
            asdf.AsdfFile({_KEY: header | tree}).write_to(file)
            file.flush()
            os.fsync(file.fileno())
        check_writable(path, overwrite)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_tree(path: Any) -> dict[str, Any]:
    """Return the whole tree, in memory."""
    with Path(path).expanduser().open("rb", buffering=0) as file, asdf.config_context() as config:
        if file.read(5) != b"#ASDF":
            raise ValueError(f"{path} is not a saved fit: it is not an ASDF file.")
        file.seek(0)
        # The checksums and the reader check all that a schema would, in far less time.
        config.validate_on_read = False
        try:
            with asdf.open(file, lazy_load=False, memmap=False, validate_checksums=True) as opened:
                tree = opened.tree.get(_KEY)
        # A file may be cut or damaged anywhere, and each part of the parser fails in its own way.
        except Exception as error:
            raise ValueError(
                f"{path} is truncated or damaged, and cannot be read: {error}"
            ) from error
    if not (isinstance(tree, dict) and isinstance(tree.get("format_version"), int)):
        raise ValueError(f"{path} is an ASDF file, but not a fit that astropy_trk saved.")
    if tree["format_version"] > FORMAT:
        raise ValueError(
            f"{path} has format version {tree['format_version']}, from astropy_trk "
            f"{tree.get('package_version')}, and this release reads up to version {FORMAT}. "
            "Upgrade astropy_trk to open it."
        )
    return tree
