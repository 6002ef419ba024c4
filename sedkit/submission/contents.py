"""The files of a package, in a folder or a zip. Nothing is unpacked, and sizes are limited."""

import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from sedkit.core.errors import InputError
from sedkit.core.files import visible_files

MOST_FILES = 150_000  # eight systems of 2024 have 105,600
LARGEST_FILE, LARGEST_PACKAGE = 1 << 26, 1 << 34
MOST_COMPRESSION = 200

Tree = dict[str, "Tree | Callable[[], bytes]"]
"""A folder: each name stands for another folder, or for a function that reads the file."""


def _check_sizes(path: Path, sizes: dict[str, int], most: float = LARGEST_PACKAGE) -> None:
    if len(sizes) > MOST_FILES or sum(sizes.values()) > min(most, LARGEST_PACKAGE):
        raise InputError(
            f"{path}: holds {len(sizes):,} files with {sum(sizes.values()):,} bytes, which is too "
            f"much. The limits are {MOST_FILES:,} files, {LARGEST_PACKAGE >> 30} GiB, and "
            f"{MOST_COMPRESSION} times the size of the zip."
        )


def _limited(name: str, size: int, read: Callable[[], bytes]) -> bytes:
    if size > LARGEST_FILE:
        raise InputError(f"{name}: is over {LARGEST_FILE >> 20} MiB, the limit for a file.")
    try:
        return read()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name}: is damaged or encrypted. Zip the package again.") from error


def _tree(path: Path, files: dict[str, tuple[int, Callable[[], bytes]]]) -> Tree:
    root: Tree = {}
    for name, (size, read) in files.items():
        *parents, last = name.split("/")
        if any(part.startswith((".", "__MACOSX")) for part in (*parents, last)):
            continue
        folder = root
        for part in parents:
            if not isinstance(inner := folder.setdefault(part, {}), dict):
                raise InputError(f"{path}: has {part} both as a file and as a folder. Remove one.")
            folder = inner
        if last in folder:
            raise InputError(f"{path}: holds {name} twice. Zip the package again.")
        folder[last] = partial(_limited, name, size, read)
    return root


def _read(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as file:
        return file.read(info.file_size + 1)


def _zipped(path: Path, archive: zipfile.ZipFile) -> Tree:
    files: dict[str, tuple[int, Callable[[], bytes]]] = {}
    for info in archive.infolist():
        name = info.filename.replace("\\", "/").removeprefix("./")
        outside = name.startswith("/") or name[1:2] == ":" or ".." in name.split("/")
        if outside or stat.S_ISLNK(info.external_attr >> 16):
            raise InputError(f"{path}: {name!r} is a link, or leads out of the zip. Remove it.")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{path}: uses an unusual compression. Zip it with deflate.")
        if name in files:
            raise InputError(f"{path}: holds {name} twice. Zip the package again.")
        if name and not name.endswith("/"):
            files[name] = info.file_size, partial(_read, archive, info)
    most = MOST_COMPRESSION * path.stat().st_size + LARGEST_FILE
    _check_sizes(path, {name: size for name, (size, _) in files.items()}, most)
    return _tree(path, files)


@contextmanager
def open_package(path: Path) -> Iterator[Tree]:
    if path.is_dir():
        found = {name: file for name, file in visible_files(path).items() if file.is_file()}
        sizes = {name: file.stat().st_size for name, file in found.items()}
        _check_sizes(path, sizes)
        yield _tree(path, {name: (sizes[name], file.read_bytes) for name, file in found.items()})
        return
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path}: is no zip, or is cut short. Give a package.") from error
    with archive:
        yield _zipped(path, archive)
