"""Conversations and batch results, written to their owners' descriptions."""

import base64
import json

import pyarrow
import pytest
from pyarrow import parquet

import capvar_cli as capvar


def imported(tmp_path, rows, **options):
    (tmp_path / "a.json").write_text(json.dumps(rows))
    return capvar.import_(tmp_path / "a.json", **options)


def llava(*texts, **fields):
    turns = [{"from": ("human", "gpt")[at % 2], "value": text} for at, text in enumerate(texts)]
    return {"conversations": turns, **fields}


def messages(question, answer="A hen.", **fields):
    turns = {"system": "Be brief.", "user": question, "assistant": answer}
    return {"messages": [{"role": role, "content": c} for role, c in turns.items()], **fields}


ASK = {"type": "text", "text": "What?"}
HEN = {"image": "hen.jpg", "path": "hen.jpg", "text": "A hen.", "question": "What?"}


@pytest.mark.parametrize(
    "row",
    [
        llava("<image>\nWhat?", "A hen.", image="hen.jpg"),
        llava("What?", "A hen.", "Why?", "No idea.", image=["hen.jpg"]),
        llava("Hello", "Hi!", "What?<image>", "<think>Hm.</think>A hen.", image="hen.jpg"),
        llava("<img>hen.jpg</img>\nWhat?", "A hen."),
        messages("<image>What?", images=["hen.jpg"]),
        messages(
            [{"type": "image"}, ASK], [{"type": "text", "text": "A hen."}], images=["hen.jpg"]
        ),
        messages([{"type": "image", "image": "hen.jpg"}, ASK]),
        messages([ASK, {"type": "image_url", "image_url": {"url": "hen.jpg"}}]),
        {"instruction": "<image>What?", "input": "", "output": "A hen.", "images": ["hen.jpg"]},
    ],
)
def test_the_caption_is_the_assistants_answer(tmp_path, row):
    assert imported(tmp_path, [row]) == imported(tmp_path, row, from_="conversations") == [HEN]


def test_other_conversations_are_counted(tmp_path, capsys):
    rows = [
        llava("What is 2 + 2?", "4"),
        llava("<image>What?", image="a.jpg"),
        messages("<image><image>Which?", images=["a.jpg", "b.jpg"]),
        messages([{"type": "image", "image": name} for name in "ab"]),
        llava("<image>What?", "A hen.", image="hen.jpg", id=7, lang="en"),
        llava("<image>What?", "A fox."),
        {"conversations": "What?", "image": "a.jpg"},
    ]
    hen, *failed = imported(tmp_path, rows)
    assert hen == HEN | {"row_id": 7, "lang": "en"}
    assert [("error" in record, "text" in record) for record in failed] == [(True, False)] * 2
    said = capsys.readouterr().err
    assert "2 conversations about several images" in said and "2 conversations without" in said


def test_embedded_images_are_extracted(tmp_path):
    url = f"data:image/png;base64,{base64.b64encode(b'pixels').decode()}"
    row = messages([ASK, {"type": "image_url", "image_url": {"url": url}}])
    records = imported(tmp_path, [row], extract_images=tmp_path / "out")
    row = llava("<image>What?", "A hen.", image={"bytes": b"pixels", "path": None})
    parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "a.parquet")
    assert capvar.import_(tmp_path / "a.parquet", extract_images=tmp_path / "out") == records
    (file,) = (tmp_path / "out").iterdir()
    assert (file.read_bytes(), str(file)) == (b"pixels", records[0]["path"])


def result(name, status=200, **body):
    response = {"status_code": status, "body": {"model": "m", **body}}
    return {"id": "batch_req", "custom_id": name, "response": response, "error": None}


def choice(content, reason="stop", **more):
    return [{"message": {"role": "assistant", "content": content, **more}, "finish_reason": reason}]


def test_a_batch_gives_only_its_answers(tmp_path, capsys):
    answer = {"type": "message", "content": [{"type": "output_text", "text": "A fox."}]}
    rows = [
        {"custom_id": "late", "response": None, "error": {"message": "The window expired."}},
        result("hen.jpg", "200", choices=choice("A hen.")),
        result("bad", 400, error={"message": "Invalid image."}),
        result("down", 503),
        result("refused", choices=choice(None, refusal="I cannot help.")),
        result("thought", output=[{"type": "reasoning", "summary": []}]),
        result("fox.jpg", output=[{"type": "reasoning", "summary": []}, answer], error=None),
        result("cow.jpg", choices=choice("A cow and", "length")),
    ]
    assert imported(tmp_path, rows) == [
        {"image": "hen.jpg", "text": "A hen.", "source": "m"},
        {"image": "fox.jpg", "text": "A fox.", "source": "m"},
        {"image": "cow.jpg", "text": "A cow and", "source": "m", "flags": ["cut-off"]},
    ]
    said = capsys.readouterr().err
    assert "3 failed requests" in said and "2 requests without" in said and "expired" in said
