"""What Windows and macOS do differently, as Python's docs describe it, imitated here."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import pytest

from capvar_cli import CapvarError
from capvar_cli.generation.caption import SubjectReader
from capvar_cli.records.files import file_output
from capvar_cli.records.pipes import ReaderGone, Stdout


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_output_is_synced_through_a_writable_handle(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(os, "fsync", lambda fd: modes.append(fcntl.fcntl(fd, fcntl.F_GETFL)))
    with file_output(tmp_path / "out") as write:
        write(b"whole")
    assert [mode & os.O_ACCMODE for mode in modes] == [os.O_RDWR]


def test_work_is_kept_where_the_output_is_open_in_another_program(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "replace", failing(errno.EACCES))
    with (
        pytest.raises(CapvarError, match="another program") as raised,
        file_output(tmp_path / "out.csv") as write,
    ):
        write(b"whole")
    (kept,) = tmp_path.iterdir()
    assert kept.read_bytes() == b"whole" and str(kept) in str(raised.value)


def test_windows_word_for_a_closed_pipe_is_understood(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ReaderGone):
        patch.setattr(os, "write", failing(errno.EINVAL))
        Stdout().write(b"{}\n")


def test_a_decomposed_file_name_gives_the_id_that_people_type(tmp_path, monkeypatch):
    (tmp_path / "cafe\u0301.jpg").touch()
    monkeypatch.setattr(sys, "platform", "darwin")
    (record,) = SubjectReader([tmp_path])
    assert record["image"] == "caf\u00e9.jpg" and Path(record["path"]).exists()
