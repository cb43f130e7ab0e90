import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, capvar, keyed
from manual import generated_files, outline


def output_of(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run(
        [program, *arguments], capture_output=True, text=True, cwd=ROOT, **options
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_generated_files_are_fresh():
    on_disk = [*ROOT.glob("man/*"), *ROOT.glob("completions/*"), ROOT / "docs/commands.md"]
    saved = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in on_disk}
    assert saved == generated_files(), "run `make generated`"


@pytest.mark.parametrize("page", outline().below, ids=lambda page: page.name)
def test_every_command_has_an_example_and_explains_its_options(page):
    assert (
        f"capvar {page.name}" in capvar(*page.name.split(), "--help").stdout.partition("Example")[2]
    )
    assert all(option.help for option in page.options)


def test_completion_prints_the_shipped_script():
    assert capvar("completion", "zsh").stdout == (ROOT / "completions/_capvar").read_text()


CASES = [
    ("capvar unio", "union"),
    ("capvar union --mer", "--merge"),
    ("capvar union --merge e", "exact"),
    ("capvar union Makef", "Makefile"),
    ("capvar study cre", "create"),
    ("capvar study create transl", "translation"),
    ("capvar study serve --po", "--port"),
]


@pytest.mark.parametrize(("typed", "expected"), CASES)
def test_bash_and_fish_complete(typed, expected):
    script = f"source completions/capvar.bash; COMP_WORDS=({typed}); COMP_CWORD={typed.count(' ')}"
    script += "; _capvar_completion capvar; ((${#COMPREPLY[@]})) || COMPREPLY=($(compgen -f Makef))"
    assert output_of("bash", "-c", script + '; echo "${COMPREPLY[@]}"').split() == [expected]
    script = f"source completions/capvar.fish; complete -C '{typed}'"
    assert output_of("fish", "--no-config", "-c", script).split()[0] == expected


@pytest.mark.parametrize(("typed", "expected"), CASES)
def test_zsh_completes(typed, expected):
    script = f"""
        zmodload zsh/zpty; zpty z zsh -f -i
        zpty -w z 'fpath=(completions $fpath); autoload compinit; compinit -uD'
        zpty -w z 'preexec() {{ print got=${{${{(z)1}}[-1]}}; exit }}; print re""ady'
        zpty -r z seen '*ready*'; zpty -w z $'{typed}\\t'; zpty -r z
    """
    assert f"got={expected}" in output_of("zsh", "-fc", script, timeout=60).split()


def test_man_renders_every_page():
    for path in ROOT.glob("man/*.1"):
        assert "EXAMPLES" in output_of("man", "--warnings", "-l", path)


def test_the_wheel_holds_the_data_the_manual_and_the_completions(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    for ending in (
        "data/parser/model.bin",
        "data/parser/narrow.bin.zst",
        "data/wordnet.zip",
        "render/page.html",
        "studies/pages/study.css",
        "share/man/man1/capvar-union.1",
        "share/bash-completion/completions/capvar",
        "share/zsh/site-functions/_capvar",
        "share/fish/vendor_completions.d/capvar.fish",
    ):
        assert any(name.endswith(ending) for name in names), ending


@pytest.mark.slow
def test_resources_prepare_an_offline_run(tmp_path):
    online = {**os.environ, "CAPVAR_CACHE": str(tmp_path / "cache")}
    offline = {**online, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    records = [{"image": "1", "text": "A dog"}] * 2
    listed = keyed(capvar("resources", env=online).records, "name")
    assert listed["parser"]["present"] and not listed["encoder"]["present"]
    assert "resources --fetch" in capvar("coverage", stdin=records, env=offline, status=1).stderr
    assert capvar("resources", "--fetch", "encoder", env=online).records[0]["present"]
    assert capvar("coverage", stdin=records, env=offline).records[0]["embedding"] == 0
