from helpers import keyed
from sentence_transformers import SentenceTransformer
from tiny_models import tiny_bert

import capvar_cli as capvar


def test_another_encoder_reads_the_end_of_a_long_text(tmp_path):
    tiny_bert(tmp_path / "bert", ["the", "dog", "zebra", "boat"])
    model = SentenceTransformer(str(tmp_path / "bert"), device="cpu")
    model.max_seq_length = 16
    model.save(str(tmp_path / "encoder"))

    start = "The dog. " * 30
    texts = {"caption": f"{start}zebra zebra zebra", "description": f"{start}boat boat boat"}
    records = [{"image": n, "kind": k, "text": t} for n in range(2) for k, t in texts.items()]
    rows = capvar.similarity(records, model=str(tmp_path / "encoder"))
    assert 0.5 < keyed(rows, "measure")["cosine"]["matched"] < 0.9999
