import json
import os
import select
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "captions.jsonl"
PUBLIC_DATA = Path(os.environ.get("CAPVAR_TEST_DATA", ROOT.parent / "shared" / "data"))
CAPVAR = str(Path(sys.executable).with_name("capvar"))


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def _run(command, stdin, status, **options):
    if not isinstance(stdin, bytes):
        stdin = stdin.encode() if isinstance(stdin, str) else jsonl(stdin)
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=900, **options)
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback" not in result.stderr and "error: unexpected" not in result.stderr, (
        result.stderr
    )
    assert status is None or result.status == status, result.stderr
    return result


def capvar(*arguments, stdin=b"", status=0, **options):
    """Runs the installed command, and checks its exit status."""
    return _run([CAPVAR, *map(str, arguments)], stdin, status, **options)


def shell(script, stdin=b"", status=0, **options):
    return _run(["bash", "-o", "pipefail", "-c", script], stdin, status, **options)


def parsed(image, lang, objects, attributes=(), relations=(), **fields):
    """A caption as parse-sg would write it."""
    graph = {"objects": list(objects), "attributes": list(attributes), "relations": list(relations)}
    text = fields.pop("text", " and ".join(objects))
    translation = {} if lang == "en" else {"text_en": text}
    return {"image": image, "lang": lang, "text": text, **translation, "graph": graph, **fields}


def keyed(rows, *fields):
    rows = list(rows)
    table = {tuple(row[f] for f in fields) if fields[1:] else row[fields[0]]: row for row in rows}
    assert len(table) == len(rows)
    return table


def start(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([CAPVAR, *arguments], **{**pipes, **options})


def next_line(stream):
    assert select.select([stream], [], [], 60)[0], "no output came"
    return stream.readline()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
