"""A stage that fails, or a reader that leaves, never costs a file or hides a failure."""

import pytest
from helpers import capvar, jsonl, parsed, shell
from PIL import Image

import capvar_cli as library

EARLIER = b'{"earlier": "work"}\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trams.jsonl").write_bytes(jsonl([parsed(1, "en", ["tram"])]))
    (tmp_path / "merged.jsonl").write_bytes(EARLIER)
    return tmp_path


def last_status(pipeline, status):
    """As in a shell without pipefail, where only the last stage's status is seen."""
    return shell(f"set +o pipefail; {pipeline}", status=status)


FAILING = [
    "capvar parse-sg --modle x trams.jsonl",
    "capvar parse-sg tarms.jsonl",
    "capvar parse_sg trams.jsonl",
    "capvar sample --images many trams.jsonl",
    "{ cat trams.jsonl; capvar split --by; } | capvar split",
]


@pytest.mark.parametrize(
    "first", [*FAILING, "cat tarms.jsonl", "capvra parse-sg", "false | capvar split"]
)
def test_a_dead_stage_never_replaces_the_output(folder, first):
    result = last_status(f"{first} | capvar union --merge exact -o merged.jsonl", 1)
    assert "merged.jsonl" in result.stderr.splitlines()[-1]
    assert (folder / "merged.jsonl").read_bytes() == EARLIER


@pytest.mark.parametrize("last", ["stats", "import", "export --to csv --out set", "report"])
def test_any_last_stage_fails_after_a_dead_one(folder, last):
    last_status(f"{FAILING[0]} | cat | capvar {last}", 1)
    assert not (folder / "set").exists()


def test_a_stage_that_rightly_has_no_records_empties_the_output(folder):
    (folder / "none.jsonl").touch()
    shell("capvar split none.jsonl | capvar split | capvar union --merge exact -o merged.jsonl")
    assert (folder / "merged.jsonl").read_bytes() == b""


def test_wrong_options_add_nothing_to_a_file_that_is_appended_to(folder):
    for wrong in FAILING[:2]:
        shell(f"{wrong} >> merged.jsonl", status=2)
    assert (folder / "merged.jsonl").read_bytes() == EARLIER


@pytest.mark.parametrize(
    "line",
    [
        "import side -o side/tram.txt",
        "import side -o side/tram.jpg",
        "extract web -o web/city.html",
        "audit --pages web -o web/city.html",
        "stats trams.jsonl --format jsonl -o side/tram.jpg",
        "parse-sg trams.jsonl --model web -o web/parser.json",
    ],
)
def test_the_output_spares_what_is_read_from_a_folder(folder, line):
    for name in ("side", "web"):
        (folder / name).mkdir()
    Image.new("RGB", (8, 8)).save("side/tram.jpg")
    (folder / "side/tram.txt").write_text("A tram.")
    (folder / "web/city.html").write_text("<img src=tram.jpg>")
    (folder / "web/parser.json").write_text("{}")
    before = (target := folder / line.split()[-1]).read_bytes()
    capvar(*line.split(), status=2)
    assert target.read_bytes() == before


def test_a_result_may_be_kept_and_renewed_in_the_folder_that_it_is_of(folder):
    (folder / "city.html").write_text("<img src=tram.jpg>")
    for _ in range(2):
        assert library.extract(".", output="images.jsonl").read_text().count("tram.jpg")


@pytest.mark.parametrize("redirect", ["", "2>&1"])
def test_a_closed_pipe_leaves_a_gate_shut(folder, redirect):
    (folder / "big.html").write_text("".join(f"<img src={n}.png>\n" for n in range(900)))
    shell(f"capvar audit --pages big.html --fail-on error {redirect} | head -n 1", status=1)


def test_a_closed_pipe_leaves_an_export_finished_and_failed(folder):
    Image.new("RGB", (8, 8)).save("899.png")
    records = [{"image": f"{n}.png", "text": "A tram"} for n in range(900)]
    shell("capvar export --to coco --images . --out set | head -n 1", records, status=3)
    assert list((folder / "set").rglob("899.png"))


def test_a_stage_tries_its_own_errors_again_and_keeps_those_of_others():
    (failed,) = library.parse_sg([{"text": "Ein Huhn", "lang": "de"}])
    assert failed["error_stage"] == "parse-sg"
    (mended,) = library.parse_sg([{**failed, "text_en": "A hen"}])
    assert mended["graph"]["objects"] == ["hen"] and not {"error", "error_stage"} & mended.keys()
    unseen = {"text": "A hen", "error": "there is no image", "error_stage": "ground"}
    assert library.parse_sg([unseen]) == [unseen]
