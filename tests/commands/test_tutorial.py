"""The tutorial's commands run as written, and print what it shows."""

import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import ROOT

BLOCKS = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
NEXT_STEP = "<next step>"
NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?)")
CONCEPTS = re.compile(r"(\w+) (\w+(?:, \w+){4})")


def outputs_on_a_terminal(steps, folder):
    """What each step writes, in one shell. Only a terminal gets tables by default."""
    script = f"echo '{NEXT_STEP}'; echo '{NEXT_STEP}' >&2\n".join(steps)
    screen, terminal = pty.openpty()
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    with subprocess.Popen(command, cwd=folder, stdout=terminal, stderr=subprocess.PIPE) as bash:
        os.close(terminal)
        printed = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                printed += chunk
        messages = bash.stderr.read().decode()
    os.close(screen)
    assert bash.returncode == 0, messages
    both = zip(printed.decode().split(NEXT_STEP), messages.split(NEXT_STEP), strict=True)
    return [" ".join((output + message).split()) for output, message in both]


def is_shown(line, output):
    """Another CPU's int8 rounding changes a few graphs, and so figures and near ties."""
    if listed := CONCEPTS.fullmatch(line):
        concepts = set(listed[2].split(", "))
        return any(
            group == listed[1] and len(concepts & set(found.split(", "))) >= 4
            for group, found in CONCEPTS.findall(output)
        )
    parts = NUMBER.split(line)
    expected = [
        pytest.approx(float(number), abs=2 if after.startswith("%") else 0.03 * abs(float(number)))
        for number, after in zip(parts[1::2], parts[2::2], strict=True)
    ]
    pattern = NUMBER.pattern.join(map(re.escape, parts[::2]))
    return any([*map(float, match.groups())] == expected for match in re.finditer(pattern, output))


def test_the_tutorial_prints_what_it_shows(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    outputs = iter(outputs_on_a_terminal([text for kind, text in BLOCKS if kind == "sh"], tmp_path))
    for kind, text in BLOCKS:
        if kind == "sh":
            output = next(outputs)
            continue
        for line in text.splitlines():
            if line.strip("─"):
                assert is_shown(" ".join(line.split()), output), f"{line}\nis not in\n{output}"
    report = (tmp_path / "build/examples/report.html").read_text()
    assert "Which language adds what?" in report and "lighthouse" in report
