"""The tagger's download, from a stand-in for spaCy's release."""

import hashlib
import io
import subprocess
import zipfile

import httpx2
import pytest
import spacy

import capvar_cli as capvar
from capvar_cli.models import tagger

RECORDS = [{"image": "a", "text": "Hens"}]


@pytest.fixture
def release(tmp_path, monkeypatch, empty_cache):
    """The answer to the next download: a wheel with a pipeline that calls every word a noun."""
    pipeline = spacy.blank("en")
    pipeline.add_pipe("attribute_ruler").add([[{}]], {"POS": "NOUN"})
    pipeline.to_disk(folder := tmp_path / "pipeline")
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for file in folder.rglob("*"):
            archive.write(file, f"en_core_web_sm/en_core_web_sm-3.8.0/{file.relative_to(folder)}")
    answer = {"status_code": 200, "content": wheel.getvalue()}
    monkeypatch.setattr(
        httpx2,
        "get",
        lambda url, **_: httpx2.Response(**answer, request=httpx2.Request("GET", url)),
    )
    monkeypatch.setattr(tagger, "find_spec", lambda name: None)
    monkeypatch.setattr(subprocess, "run", lambda *a, **_: pytest.fail(f"it ran {a}"))
    return answer


def test_the_pinned_file_is_fetched_once(release, monkeypatch):
    monkeypatch.setattr(tagger, "SHA256", hashlib.sha256(release["content"]).hexdigest())
    (first,) = capvar.pos(RECORDS)
    release["status_code"] = 503
    assert capvar.pos(RECORDS) == [first] and first["pos"] == {"NOUN": 1}


@pytest.mark.parametrize(("status", "cause"), [(200, "not the file"), (503, "cannot fetch")])
def test_another_file_or_none_is_refused(release, empty_cache, status, cause):
    release["status_code"] = status
    with pytest.raises(capvar.CapvarError, match=f"(?s){cause}.*--model"):
        capvar.pos(RECORDS)
    assert not (empty_cache / "spacy").exists()
