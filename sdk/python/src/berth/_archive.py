"""Tar archives of local directories."""

import os
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from berth.errors import create_error

LocalPath = str | os.PathLike[str]


def pack_directory(directory: LocalPath, archive: BinaryIO) -> None:
    """Write directory to archive as the entry ".", and rewind archive."""
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(os.path.realpath(directory), arcname=".")
    archive.seek(0)


def _resolve_entry_path(destination: str, name: str) -> str:
    """Return the path in destination of the entry name, without its top directory. No parent may be a symbolic link."""
    path = destination
    for element in name.split("/")[1:]:
        if element in {"", ".", ".."} or (path != destination and os.path.islink(path)):
            raise create_error("denied", f"cannot extract into {destination}: the entry {name!r} may be outside it")
        path = os.path.join(path, element)
    return path


def _extract_links(tar: tarfile.TarFile, destination: str) -> Iterator[tarfile.TarInfo]:
    """Create the links of tar, whose targets tarfile would reject, and yield its files and directories in between."""
    for member in tar:
        name = member.name.partition("/")[2]
        if not name or member.isdev():
            continue
        path = _resolve_entry_path(destination, member.name)
        if os.path.islink(path) or (os.path.isfile(path) and not member.isdir()):
            os.unlink(path)
        if member.issym():
            os.symlink(member.linkname, path)
        elif member.islnk():
            os.link(_resolve_entry_path(destination, member.linkname), path, follow_symlinks=False)
        else:
            yield member.replace(name=name)


def extract_directory(archive: BinaryIO, destination: LocalPath) -> None:
    """Extract the contents of archive's top directory. A symbolic link may point anywhere, so nothing is written through one."""
    os.makedirs(destination, exist_ok=True)
    archive.seek(0)
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            tar.extractall(destination, _extract_links(tar, os.fspath(destination)), filter="data")
    except tarfile.FilterError as error:
        raise create_error("denied", f"cannot extract into {os.fspath(destination)}: {error}") from error
