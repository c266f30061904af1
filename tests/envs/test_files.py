"""Files are written whole or not at all, and never over another kind."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest

from rl_envs.files import write_file
from rl_envs.global_random import GlobalRandom

KINDS = [
    b"\x89PNG\r\n",
    b"GIF89a",
    b"%PDF-1.4",
    b"<!DOCTYPE html>",
    b"<?xml ",
    b'{"a": 1}',
    b"a,b\n1,2\n",
    b"\x80\x04.",
]
KILLED = """import os, sys; from rl_envs.files import write_file
write_file(sys.argv[1], lambda file: (file.write(b"half"), file.flush(), os._exit(1)))"""


@pytest.mark.parametrize("old", KINDS)
@pytest.mark.parametrize("new", KINDS)
def test_only_a_file_of_the_same_kind_is_replaced(old, new, tmp_path):
    path = write_file(tmp_path / "file", old)
    if old == new:
        assert write_file(path, new + b" ").read_bytes() == new + b" "
    else:
        with pytest.raises(FileExistsError, match="choose another name"):
            write_file(path, new)
        assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


def test_a_killed_writer_leaves_the_old_file_and_the_next_one_removes_its_draft(tmp_path):
    path = write_file(tmp_path / "file", b"old")
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    assert path.read_bytes() == b"old" and len(list(tmp_path.iterdir())) == 2
    if sys.platform == "win32":  # where a draft must also be a minute old
        os.utime(next(tmp_path.glob(".*.tmp")), (1e9, 1e9))
    assert list(tmp_path.iterdir()) != [write_file(path, b"new")] == list(tmp_path.iterdir())


def test_a_failed_rename_names_the_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(OSError) as failure:
        write_file(path, lambda file: path.mkdir(), any_kind=True)
    assert failure.value.filename == str(path) and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")
def test_a_file_that_is_open_on_windows_is_kept(tmp_path):
    path = write_file(tmp_path / "table.csv", b"old")
    with path.open("rb"), pytest.raises(PermissionError, match="table.csv"):
        write_file(path, b"new")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_a_draft_in_use_is_left_alone(tmp_path):
    write_file(tmp_path / "a", lambda file: (file.write(b"a"), file.flush(), write_file(tmp_path / "b", b"b")))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"a", "b": b"b"}


def test_a_tilde_means_home(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    assert write_file("~/folder/file", b"text") == tmp_path / "folder" / "file"


def test_global_streams_go_on_from_block_to_block_and_leave_the_callers_alone():
    np.random.seed(1), random.seed(1)
    streams, inside, outside = GlobalRandom(7), [], []
    for _ in range(3):
        with streams:
            inside.append((np.random.normal(), random.random()))
        outside.append((np.random.normal(), random.random()))
    for seed, drawn in (7, inside), (1, outside):
        numpy, plain = np.random.RandomState(seed), random.Random(seed)
        assert drawn == [(numpy.normal(), plain.random()) for _ in range(3)]
