"""Fetching and unpacking published data sets."""

import hashlib
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from typing import IO
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import filelock

from sedkit.core.errors import InputError, log
from sedkit.core.files import PathLike, atomic

ATTEMPTS = 3  # in a row that bring no new bytes
TIMEOUT = 60  # seconds of silence
NOTICE = 30  # seconds between progress lines
MAX_EXPANSION = 100  # times the archive's size
MIN_ALLOWANCE = 1 << 24  # bytes that any archive may unpack to
MAX_MEMBERS = 1_000_000


def download(url: str, path: PathLike, checksum: str | None = None) -> Path:
    """Fetch `url` as the file `path`, continuing an interrupted download.

    `checksum` is ALGORITHM:HEX, such as ``md5:9aa6…``. `path` only ever appears whole and
    verified; one that exists already is verified and kept.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    part, version, lock = (
        path.with_name(f".{path.name}.{end}") for end in ("part", "version", "lock")
    )
    with filelock.FileLock(lock):
        if path.exists():
            if not _matches(path, checksum):
                raise InputError(f"{path}: does not match {checksum}. Remove it and run again.")
            return path
        log.info(f"Downloading {url}.")
        part.touch()
        failures = longest = 0
        while fault := _fetch(url, part, version, verified=checksum is not None):
            size = part.stat().st_size
            failures, longest = (0, size) if size > longest else (failures + 1, longest)
            if failures == ATTEMPTS:
                raise InputError(
                    f"{url}: cannot be downloaded ({fault}). Run again to continue, "
                    f"or save the file as {path} yourself."
                )
        version.unlink(missing_ok=True)
        if not _matches(part, checksum):
            part.unlink()
            raise InputError(
                f"{url}: does not match {checksum}, and was discarded. Run again; if this "
                "repeats, the published file has changed."
            )
        part.rename(path)
    return path


def _matches(path: Path, checksum: str | None) -> bool:
    if checksum is None:
        return True
    algorithm, _, expected = checksum.lower().partition(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected


def _fetch(url: str, part: Path, version: Path, verified: bool) -> str | None:
    """Add what is missing to `part`, and return what went wrong, if anything.

    Two halves are joined only if the server or the checksum can tell that they belong together.
    """
    headers, have = {"User-Agent": "sedkit"}, part.stat().st_size
    known = version.read_text() if version.exists() else ""
    if have and (known or verified):
        headers |= {"Range": f"bytes={have}-"} | ({"If-Range": known} if known else {})
    try:
        with urlopen(Request(url, headers=headers), timeout=TIMEOUT) as response:
            resumed = response.status == HTTPStatus.PARTIAL_CONTENT
            with part.open("ab" if resumed else "wb") as file:
                tag = response.headers.get("ETag", "W/")  # If-Range takes no weak tags
                modified = response.headers.get("Last-Modified", "")
                version.write_text(modified if tag.startswith("W/") else tag)
                noticed = time.monotonic()
                while block := response.read1(1 << 20):
                    file.write(block)
                    if time.monotonic() > noticed + NOTICE:
                        noticed = time.monotonic()
                        log.info(f"{file.tell() / 1e6:,.0f} MB so far.")
            return "the connection ended early" if response.length else None
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            part.write_bytes(b"")
        return str(error)
    except (OSError, HTTPException) as error:
        return str(getattr(error, "reason", error))


def unpack(archive: PathLike, folder: PathLike, inside: str = "") -> Path:
    """Unpack a zip or tar file as the new `folder`, which only ever appears whole.

    If the archive wraps everything in a folder called `inside`, that level is dropped.
    An archive is refused if it holds links, devices, paths that leave the folder, more than a
    million entries, or more than 100 times its own size (and over 16 MiB).
    """
    archive, folder = Path(archive), Path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists already. Remove it, or choose another folder.")
    allowance = max(MIN_ALLOWANCE, MAX_EXPANSION * archive.stat().st_size)
    log.info(f"Unpacking {archive}.")
    try:
        with atomic(folder) as new:
            new.mkdir()
            for count, (name, size, source) in enumerate(_members(archive), 1):
                allowance -= size
                if allowance < 0 or count > MAX_MEMBERS:
                    raise _refusal(
                        archive,
                        f"unpacks to more than {MAX_EXPANSION} times its size "
                        f"or {MAX_MEMBERS:,} entries",
                    )
                place = PureWindowsPath(name)  # knows both kinds of slash, and drives
                if place.anchor or ".." in place.parts:
                    raise _refusal(archive, f"would write {name!r} outside its folder")
                target = new.joinpath(*place.parts[place.parts[:1] == (inside,) :])
                (target.parent if source else target).mkdir(parents=True, exist_ok=True)
                if source:
                    with source, target.open("wb") as file:
                        shutil.copyfileobj(source, file)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{archive}: is not a whole zip or tar file. Remove it and download it again."
        ) from error
    return folder


def _refusal(archive: Path, fault: str) -> InputError:
    return InputError(f"{archive}: {fault}. If you trust it, unpack it yourself.")


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Each entry's name, size and content, which is None for a folder. Neither library gives
    more bytes than the stated size."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                if not (member.isfile() or member.isdir()):
                    raise _refusal(archive, f"holds the link or device {member.name!r}")
                yield member.name, member.size, tar.extractfile(member)
    else:
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if stat.S_ISLNK(entry.external_attr >> 16):
                    raise _refusal(archive, f"holds the link {entry.filename!r}")
                content = None if entry.is_dir() else zipped.open(entry)
                yield entry.filename, entry.file_size, content
