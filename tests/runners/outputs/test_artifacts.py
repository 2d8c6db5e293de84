import base64
import gzip
import io
import os
import random
import tarfile
import zipfile

import pytest

from dgl_runner import protocol
from dgl_runner.connection.masking import Masker
from dgl_runner.outputs import artifacts, leaks
from dgl_runner.workspace.paths import PathError


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path / name for name in ("first", "second", "outside")]
    for folder in made:
        folder.mkdir()
    (made[2] / "secret").write_text("untouched")
    return made


def pack(workspace, *patterns, secrets=()):
    archive, notes = workspace.parent / "a.tar.gz", []
    artifacts.pack(workspace, patterns, archive, notes.append, lambda: None, Masker(secrets).spellings)
    return archive, notes


def unpack(archive, workspace):
    artifacts.unpack(archive, workspace, lambda: None)


def names(archive):
    with tarfile.open(archive) as tar:
        return sorted(tar.getnames())


def forge(archive, entries):
    with tarfile.open(archive, "w:gz") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, target, 0o6755
            entry.size = 4 if kind == tarfile.REGTYPE else 0
            tar.addfile(entry, io.BytesIO(b"evil"))
    return archive


def test_paths_modes_and_links_survive(folders):
    first, second, _ = folders
    (first / "out/empty").mkdir(parents=True)
    (first / "out/lib é.so.1").write_bytes(b"\0code")
    (first / "out/lib é.so.1").chmod(0o751)
    (first / "out/lib.so").symlink_to("lib é.so.1")
    (first / "out/absolute").symlink_to(first / "out/lib.so")
    (first / "out/roundabout").symlink_to("../../first/out/lib.so")
    os.link(first / "out/lib é.so.1", first / "out/.twin")
    unpack(pack(first, "out/", "out/*.so")[0], second)
    assert (second / "out/empty").is_dir()
    assert (second / "out/.twin").read_bytes() == b"\0code"
    assert (second / "out/lib é.so.1").stat().st_mode & 0o7777 == 0o751
    for link in ("lib.so", "absolute", "roundabout"):
        assert (second / "out" / link).resolve() == second / "out/lib é.so.1"


def test_the_whole_workspace_leaves_out_its_git_folder(folders):
    (folders[0] / ".git").mkdir()
    (folders[0] / "a").touch()
    for pattern in (".", "*", "**"):
        assert names(pack(folders[0], pattern)[0]) == ["a"]


def test_what_cannot_travel_is_left_out_and_named(folders):
    first, _, outside = folders
    (first / "out").mkdir()
    (first / "out/link").symlink_to(outside)
    os.mkfifo(first / "out/pipe")
    archive, notes = pack(first, "out")
    assert names(archive) == ["out"]
    assert [note.split('"')[1] for note in notes] == ["out/link", "out/pipe"]


@pytest.mark.parametrize("pattern", ["../outside", "link", "link/secret", "*/secret", "{outside}/secret"])
def test_no_pattern_leads_out_of_the_workspace(folders, pattern):
    first, _, outside = folders
    (first / "link").symlink_to(outside)
    with pytest.raises(PathError, match="workspace"):
        pack(first, pattern.format(outside=outside))


FILE, FOLDER, LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE


@pytest.mark.parametrize(
    "entries",
    [
        [("../outside/secret", FILE, "")],
        [("{outside}/secret", FILE, "")],
        [("door", LINK, "../outside"), ("door/secret", FILE, "")],
        [("door", LINK, "{outside}")],
        [("door", LINK, "here/../outside"), ("here", LINK, ".")],
        [("committed/secret", FILE, "")],
        [("committed/new/folder", FOLDER, "")],
        [("twin", tarfile.LNKTYPE, "../outside/secret")],
        [("device", tarfile.CHRTYPE, "")],
        [(".", LINK, "../outside")],
    ],
)
def test_no_archive_leads_out_of_the_workspace(folders, tmp_path, entries):
    _, second, outside = folders
    (second / "committed").symlink_to(outside)
    entries = [(name.format(outside=outside), kind, to.format(outside=outside)) for name, kind, to in entries]
    with pytest.raises(PathError):
        unpack(forge(tmp_path / "a.tar.gz", entries), second)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("secret", "untouched")]


def test_a_link_in_the_way_is_replaced_not_followed(folders, tmp_path):
    _, second, outside = folders
    (second / "file").symlink_to(outside / "secret")
    unpack(forge(tmp_path / "a.tar.gz", [("file", FILE, "")]), second)
    assert ((second / "file").read_text(), (outside / "secret").read_text()) == ("evil", "untouched")
    assert (second / "file").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("keep", [0, 50, -4])
def test_an_archive_cut_short_is_refused(folders, keep):
    first, second, _ = folders
    (first / "a").write_bytes(random.Random(0).randbytes(5000))
    archive, _ = pack(first, "a")
    archive.write_bytes(archive.read_bytes()[:keep])
    with pytest.raises(PathError, match="damaged"):
        unpack(archive, second)


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [
        (protocol, "MAX_ARTIFACT_BYTES", "compressed"),
        (artifacts, "MAX_UNPACKED_BYTES", "unpacked"),
        (artifacts, "MAX_ENTRIES", "files and folders"),
    ],
)
def test_limits(folders, monkeypatch, module, limit, words):
    for name in "ab":
        (folders[0] / name).write_text(name)
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(PathError, match=f"over the limit .* {words}"):
        pack(folders[0], "*")


SECRET = "hunter2/hunter2 é"


def zipped(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(str(number), content)
    return file.getvalue()


FORMS = {
    "plain": lambda text: text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "base64": lambda text: base64.b64encode(text.encode()),
    "gzip": lambda text: gzip.compress(text.encode() * 9),
    "gzip cut short": lambda text: gzip.compress(text.encode() * 9)[:-10],
    "zip": lambda text: zipped("", text * 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_with_a_secret_is_refused_and_one_without_is_kept(folders, form):
    (folders[0] / "clean").write_bytes(FORMS[form](f"user:{SECRET[:5]}\n"))
    (folders[0] / "leak").write_bytes(FORMS[form](f"user:{SECRET}\n"))
    assert names(pack(folders[0], "clean", secrets=[SECRET])[0]) == ["clean"]
    with pytest.raises(PathError, match='"leak" holds a secret'):
        pack(folders[0], "*", secrets=[SECRET])


def test_a_secret_is_found_wherever_a_read_ends(folders, monkeypatch):
    monkeypatch.setattr(leaks, "_PIECE_BYTES", 7)
    for offset in range(8):
        (folders[0] / "leak").write_bytes(bytes(100 + offset) + SECRET.encode("utf-16-le"))
        with pytest.raises(PathError, match="holds a secret"):
            pack(folders[0], "leak", secrets=[SECRET])


@pytest.mark.parametrize("pattern", ["hunter2", "link"])
def test_a_secret_in_a_path_or_a_link_is_refused(folders, pattern):
    (folders[0] / SECRET).mkdir(parents=True)
    (folders[0] / "link").symlink_to(SECRET)
    with pytest.raises(PathError, match="has a secret in its name"):
        pack(folders[0], pattern, secrets=[SECRET])


def test_the_search_for_secrets_has_a_limit(folders, monkeypatch):
    monkeypatch.setattr(leaks, "MAX_SEARCHED_BYTES", 1000)
    (folders[0] / "small.gz").write_bytes(gzip.compress(bytes(2000)))
    with pytest.raises(PathError, match=r"over the limit .* to search for secrets"):
        pack(folders[0], "*", secrets=[SECRET])
