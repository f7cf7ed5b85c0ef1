"""Write a tree to an ASDF file, all or nothing, and read it back.

asdf writes the file. It takes a second to load every installed extension, and would follow links to
other files, so the few tags that we write are read here instead.
"""

import io
import os
import re
import shutil
import struct
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np
import yaml

__all__ = ["FORMAT", "check_writable", "read_tree", "to_asdf", "write_tree"]

FORMAT = 1
_KEY, _BLANK = "astropy_trk", "sha256-" + "0" * 64
_END, _BLOCK, _CORE = b"\n...\n", b"\xd3BLK", "tag:stsci.edu:asdf/core/"


def check_writable(path: Any, overwrite: bool) -> Path:
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file in it.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to write {path.name} in.")
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} already exists. To replace it, pass overwrite=True.")
    return path


def to_asdf(tree: dict[str, Any], arrays: str) -> bytes:
    """Return a whole ASDF file, whose ``arrays`` are "inline" or "internal"."""
    import asdf

    asdf.AsdfFile(tree, version="1.6.0").write_to(
        file := io.BytesIO(), all_array_storage=arrays, all_array_compression=None
    )
    return file.getvalue()


def write_tree(tree: dict[str, Any], path: Any, overwrite: bool) -> None:
    """Write beside the target and then rename, so that no reader ever sees half of a file."""
    header = {"format_version": FORMAT, "package_version": version("astropy_trk")}
    content = to_asdf({_KEY: header | tree, "checksum": _BLANK}, "internal")
    content = _with_checksum(content)
    target = check_writable(path, overwrite).resolve()
    draft = target.with_name(f".{token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            # Unlike a rename, a link cannot replace a file. Some file systems have no links.
            with suppress(OSError):
                return os.link(draft, target)
            check_writable(path, overwrite)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_tree(path: Any) -> dict[str, Any]:
    """Return the whole tree, with read-only arrays."""
    with Path(path).expanduser().open("rb") as file:
        if (start := file.read(5)) != b"#ASDF":
            raise ValueError(f"{path} is not a saved fit: it is not an ASDF file.")
        content = start + file.read()
    text, end, _ = content.partition(_END)
    if end and not re.search(rb"^astropy_trk:|^checksum: sha256-", text, re.MULTILINE):
        raise ValueError(f"{path} is an ASDF file, but not a fit that astropy_trk saved.")
    stated = re.search(rb"^  format_version: (\d+)$", text, re.MULTILINE)
    if stated and int(stated[1]) > FORMAT:
        raise ValueError(
            f"{path} has format version {int(stated[1])}, and this release reads up to version "
            f"{FORMAT}. Upgrade astropy_trk to open it."
        )
    if _with_checksum(content) != content:
        raise ValueError(f"{path} is truncated, damaged or edited: it fails its checksum.")
    try:
        return _parsed(content, len(text) + len(end))[_KEY]
    except (yaml.YAMLError, struct.error, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, and cannot be read: {error}") from error


def _with_checksum(content: bytes) -> bytes:
    """Fill in the hash of the file, as it is with zeros there. ASDF's own cover only arrays."""
    before, key, after = content.partition(b"\nchecksum: ")
    after = after[len(_BLANK) :]
    digest = sha256(b"".join([before, key, _BLANK.encode(), after])).hexdigest()
    return b"".join([before, key, b"sha256-", digest.encode(), after])


def _parsed(content: bytes, end: int) -> Any:
    """Read the YAML that stops at ``end``, and the blocks that follow, by the ASDF standard."""
    blocks, place = [], content.find(_BLOCK, end)
    while content.startswith(_BLOCK, place):
        header, allocated, used = struct.unpack_from(">H8xQQ", content, place + 4)
        place += 6 + header
        blocks.append(memoryview(content)[place : place + used])
        place += allocated

    def construct(loader: Any, tag: str, node: Any) -> Any:
        own = loader.construct_mapping(node, deep=True)
        if not tag.startswith("ndarray-"):
            return own
        if own.keys() != {"source", "datatype", "byteorder", "shape"}:
            raise ValueError("an array is not stored whole")
        kind = own["datatype"]
        if isinstance(kind, list):
            kind = {"ucs4": "U", "ascii": "S"}[kind[0]] + str(kind[1])
        dtype = np.dtype(bool if kind == "bool8" else kind).newbyteorder(own["byteorder"][0])
        values = np.frombuffer(blocks[own["source"]], dtype)
        return values.reshape(own["shape"])

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_multi_constructor(_CORE, construct)
    return yaml.load(content[:end], loader)
