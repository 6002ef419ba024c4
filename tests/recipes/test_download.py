import hashlib
import io
import random
import tarfile
import zipfile

import pytest

from sedkit import InputError
from sedkit.core.download import download, unpack

CONTENT = random.Random(0).randbytes(5000)
CHECKSUM = f"md5:{hashlib.md5(CONTENT).hexdigest()}"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_dropped_connection_is_continued(site, tmp_path, ranges):
    site.files["/a"], site.cuts, site.ranges = CONTENT, [1000, 3000], ranges
    assert download(f"{site.url}/a", tmp_path / "a", CHECKSUM).read_bytes() == CONTENT
    download(f"{site.url}/a", tmp_path / "a", CHECKSUM)
    assert site.requests == [None, "bytes=1000-", "bytes=3000-"]


@pytest.mark.parametrize("later", [CONTENT, CONTENT[::-1]], ids=["same", "changed"])
def test_a_later_call_never_joins_two_versions(site, tmp_path, later):
    site.files["/a"], site.cuts = CONTENT, [1000] * 4
    with pytest.raises(InputError, match="Run again to continue"):
        download(f"{site.url}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    site.files["/a"], site.requests = later, []
    assert download(f"{site.url}/a", tmp_path / "a").read_bytes() == later
    assert site.requests == ["bytes=1000-"]


def test_wrong_and_missing_files_are_refused(site, tmp_path):
    site.files["/a"] = CONTENT[1:]
    with pytest.raises(InputError, match="was discarded"):
        download(f"{site.url}/a", tmp_path / "a", CHECKSUM)
    with pytest.raises(InputError, match="404"):
        download(f"{site.url}/b", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InputError, match="Remove it"):
        download(f"{site.url}/a", tmp_path / "a", CHECKSUM)
    assert (tmp_path / "a").read_text() == "mine"


def pack(path, files):
    """A content of None makes a link."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o100644 if content else 0o120777) << 16
                archive.writestr(entry, content or b"other", zipfile.ZIP_DEFLATED)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.type = (len(content), b"0") if content else (0, tarfile.SYMTYPE)
            archive.addfile(entry, io.BytesIO(content or b""))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_is_unpacked_whole_or_not_at_all(tmp_path, name):
    archive = pack(tmp_path / name, {"./x/y.wav": CONTENT, "z": b"z"})
    assert (unpack(archive, tmp_path / "out") / "x/y.wav").read_bytes() == CONTENT
    with pytest.raises(InputError, match="exists already"):
        unpack(archive, tmp_path / "out")
    archive.write_bytes(archive.read_bytes()[:3000])
    with pytest.raises(InputError, match="not a whole"):
        unpack(archive, tmp_path / "cut")
    assert not (tmp_path / "cut").exists()


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
@pytest.mark.parametrize("fault", ["parent", "absolute", "link", "size"])
def test_unsafe_archives_are_refused(tmp_path, name, fault):
    entry, content, message = {
        "parent": ("x/../../../out", b"x", "outside"),
        "absolute": (str(tmp_path / "escaped"), b"x", "outside"),
        "link": ("link", None, "link"),
        "size": ("zeros", bytes(17 << 20), "100 times"),
    }[fault]
    archive = pack(tmp_path / name, {"fine": b"fine", entry: content})
    with pytest.raises(InputError, match=message):
        unpack(archive, tmp_path / "folder")
    assert list(tmp_path.iterdir()) == [archive]
