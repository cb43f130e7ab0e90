import numpy as np
import pytest
import torch
import transformers
from helpers import parsed
from PIL import Image
from tiny_models import tiny_bert
from tiny_siglip import tiny_siglip

import capvar_cli as capvar
from capvar_cli.models.siglip import regions


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((120, 90)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def cosines(texts, picture, model):
    records = [{"image": "a", "path": str(picture), "text": text} for text in texts]
    scored = capvar.score(records, metric="siglip", images=picture.parent, image_model=model)
    return [record["siglip"] for record in scored]


@pytest.mark.parametrize("kind", ["Siglip", "Siglip2", "CLIP"])
def test_cosines_are_those_of_transformers(kind, picture, tmp_path):
    folder, texts = tiny_siglip(tmp_path / "model", kind), ["a hen", "the zebra runs.", "grass"]
    processor = getattr(transformers, f"{kind}ImageProcessorPil")()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(texts, padding="max_length", max_length=16, return_tensors="pt").input_ids
    with torch.inference_mode():
        pixels = processor(images=[Image.open(picture)], return_tensors="pt")
        theirs = transformers.AutoModel.from_pretrained(folder)(input_ids=ids, **pixels)
    expected = (theirs.text_embeds @ theirs.image_embeds[0]).tolist()
    found = cosines([text.title() for text in texts], picture, folder)
    assert found == pytest.approx(expected, abs=1e-4)


def test_regions_are_squares_that_cover_the_image():
    found = regions(14 * 14)
    assert found.shape == (16, 16) and set(found.ravel()) == set(range(14 * 14))
    assert np.ptp(found // 14, axis=1).tolist() == np.ptp(found % 14, axis=1).tolist() == [3] * 16


@pytest.mark.parametrize("start", ["The dog runs. " * 20, "the dog " * 40])
def test_the_end_of_a_long_text_counts(start, picture, tmp_path):
    texts = [f"{start}A zebra", f"{start}A boat"]
    first, second = cosines(texts, picture, tiny_siglip(tmp_path / "model"))
    assert abs(first - second) > 1e-5


def test_a_model_of_another_kind_is_refused(picture, tmp_path):
    tiny_bert(tmp_path / "bert", ["hen"])
    with pytest.raises(capvar.UsageError, match="does not compare images with texts"):
        capvar.ground([parsed("a", "en", ["hen"])], images=tmp_path, model=str(tmp_path / "bert"))
