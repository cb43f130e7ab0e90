"""`caption` against plain transformers: its time and memory, and what int8 does to its captions.

    python benchmarks/captioner_memory.py speed FOLDER
    python benchmarks/captioner_memory.py quality DATA

`speed` writes nine captions of one photo, each of 30 tokens, with random weights in Qwen3-VL-2B's
sizes. It keeps those (4.3 GB) in FOLDER. Start-up and loading count, and so do mapped files.
The first run also converts the weights.
`quality` scores SmolVLM on Flickr8k. Captions that are in capvar's cache come from there.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import CAPVAR, measure, show
from PIL import Image

LANGUAGES, SAMPLES, NEW_TOKENS = ("en", "de", "ja"), 3, 30
PEER_BATCH, IMAGES = 8, 200
TEXT = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28, "head_dim": 128}
TEXT |= {"num_attention_heads": 16, "num_key_value_heads": 8, "vocab_size": 151936}
VISION = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16}
VISION |= {"out_hidden_size": 2048, "deepstack_visual_indexes": [5, 11, 17]}
# The stand-in's tokens are bytes, so these have about as many as the real prompts.
PROMPTS = {
    "en": {"system": "English", "caption": "Caption it."},
    "de": {"system": "Auf Deutsch", "caption": "Beschreibe es."},
    "ja": {"system": "日本語で", "caption": "説明して。"},
}


def make_model(folder: Path) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from tiny_chat_models import tiny_chat_model

    def full_size(config):
        config.text_config.update({**TEXT, "initializer_range": 0.02})
        config.text_config.rope_parameters["mrope_section"] = [24, 20, 20]
        config.vision_config.update(VISION)
        config.tie_word_embeddings = True
        return config

    file = tiny_chat_model(folder, "qwen3-vl", full_size) / "generation_config.json"
    settings = json.loads(file.read_bytes()) | {"min_new_tokens": NEW_TOKENS}
    del settings["exponential_decay_length_penalty"]
    file.write_text(json.dumps(settings))


def peer(folder: Path) -> None:
    """`generate` in float32, with a prompt for each caption. The image is encoded only once."""
    import torch

    from capvar_cli.generation.caption import load_wordings
    from capvar_cli.generation.local_captioner import LocalCaptioner, Request
    from capvar_cli.models.images import load_image

    captioner = LocalCaptioner(str(folder / "model"), LANGUAGES, "cpu", "float32")
    image = load_image(folder / "0.jpg")
    wordings = load_wordings(LANGUAGES, folder / "prompts.json")
    prompts = [wording.prompt("caption", None) for wording in wordings.values()]
    requests = [Request(image, prompt, 0) for prompt in prompts for _ in range(SAMPLES)]
    sampling = {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "max_new_tokens": NEW_TOKENS}
    for start in range(0, len(requests), PEER_BATCH):
        inputs = captioner.inputs(batch := requests[start : start + PEER_BATCH])
        with torch.inference_mode():
            captioner.share_image_features(inputs, batch)
            captioner.model.generate(**inputs, **sampling)


def speed(folder: Path) -> None:
    if not (folder / "model" / "tokenizer.json").exists():
        make_model(folder / "model")
    (folder / "prompts.json").write_text(json.dumps(PROMPTS))
    photos = [folder / f"{number}.jpg" for number in range(2)]
    for number, photo in enumerate(photos):
        Image.effect_mandelbrot((4000, 3000), (-2, -1, 1, 1), 50 + number).save(photo)
    command = [CAPVAR, "caption", "-q", "--no-cache", "--device", "cpu"]
    command += ["--lang", ",".join(LANGUAGES), "-n", SAMPLES, "--max-tokens", NEW_TOKENS]
    command += ["--model", folder / "model", "--prompts", folder / "prompts.json"]
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        os.environ["CAPVAR_CACHE"] = cache
        first, one, two = (measure(*command, *photos[:count]) for count in (1, 1, 2))
    theirs = measure(sys.executable, __file__, "peer", folder)
    runs = {"transformers": theirs, "first run": first, "caption": one, "two photos": two}
    for name, cost in runs.items():
        show(f"{name}: seconds", cost.seconds, f"{cost.cpu_seconds:.0f} of processor time")
        show(f"{name}: peak memory in GB", cost.megabytes / 1000)
    show("one photo: times as fast", theirs.seconds / one.seconds)
    show("one photo: the same in processor time", theirs.cpu_seconds / one.cpu_seconds)
    show("the first run: times as fast", theirs.seconds / first.seconds)
    show("each further photo: seconds", two.seconds - one.seconds)


def quality(data: Path) -> None:
    from pycocoevalcap.cider.cider import Cider

    import capvar_cli as capvar

    def words(text: str) -> str:
        return " ".join("".join(c if c.isalnum() else " " for c in text.lower()).split())

    os.environ.pop("CAPVAR_NO_CACHE", None)
    folder, references = data / "flickr8k", defaultdict(list)
    with (folder / "images.tsv").open(encoding="utf-8") as file:
        names = [r["image"] for r in csv.DictReader(file, delimiter="\t") if r["split"] == "test"]
    for line in (folder / "flickr8kenc.caption.txt").read_text(encoding="utf-8").splitlines():
        key, text = line.split(maxsplit=1)
        references[key.partition("#")[0]].append(words(text))
    images, texts, scores = [{"image": name} for name in names[:IMAGES]], {}, {}
    for precision in ("float32", "int8"):
        made = capvar.caption(images, images=folder / "images", device="cpu", precision=precision)
        texts[precision] = {record["image"]: [words(record["text"])] for record in made}
        wanted = {name: references[name] for name in texts[precision]}
        mean, scores[precision] = Cider().compute_score(wanted, texts[precision])
        show(f"{precision}: CIDEr-D times 100, {len(made)} images", 100 * mean)
    changes = 100 * (scores["int8"] - scores["float32"]) / scores["float32"].mean()
    error = changes.std(ddof=1) / np.sqrt(len(changes))
    show("int8 against float32, %", changes.mean(), f"standard error {error:.1f}")
    same = [text == texts["float32"][name] for name, text in texts["int8"].items()]
    show("captions that are the same, %", 100 * np.mean(same))


if __name__ == "__main__":
    modes = {"speed": speed, "quality": quality, "peer": peer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    modes[arguments.mode](arguments.folder.resolve())
