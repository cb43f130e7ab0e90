import numpy as np
import pytest
import torch
import transformers
from helpers import listening
from PIL import Image
from tiny_models import tiny_bert
from tiny_siglip import tiny_siglip

from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models.names import converted_folder
from capvar_cli.models.siglip import Siglip, unit
from capvar_cli.models.siglip_float import FloatTowers


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((120, 90)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.parametrize("kind", ["Siglip", "Siglip2", "CLIP"])
def test_vectors_are_those_of_transformers_in_float32(kind, picture, tmp_path):
    folder = tiny_siglip(tmp_path / "model", kind)
    processor = getattr(transformers, f"{kind}ImageProcessorPil")()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(["a hen"], padding="max_length", max_length=16, return_tensors="pt").input_ids
    with torch.inference_mode():
        pixels = processor(images=[Image.open(picture)], return_tensors="pt")
        theirs = transformers.AutoModel.from_pretrained(folder)(input_ids=ids, **pixels)
    ours = Siglip(folder, "cpu")
    assert ours.image_vector(picture) @ theirs.image_embeds[0].numpy() > 0.998
    assert ours.text_vector("A Hen") @ theirs.text_embeds[0].numpy() > 0.998


def test_int8_and_float32_see_the_same_regions(picture, tmp_path):
    folder = tiny_siglip(tmp_path / "model")
    ours = Siglip(folder, "cpu").image_views(picture, "a digest")
    theirs = unit(FloatTowers(folder, "cpu").image(Image.open(picture)))
    assert ours.shape == (17, 48) and (ours * theirs).sum(1).min() > 0.998
    assert (ours @ theirs.T).argmax(1).tolist() == list(range(17))


def test_each_input_is_encoded_once_and_a_damaged_image_is_named(picture, tmp_path):
    folder, reporter = tiny_siglip(tmp_path / "model"), listening()
    (tmp_path / "copy.png").write_bytes(picture.read_bytes())
    for model in (Siglip(folder, "cpu"), Siglip(folder, "cpu")):
        model.image_vectors([picture, tmp_path / "copy.png"])
        model.text_vectors(["a hen", "a dog", "a  hen"])
    assert reporter.counts == {"images encoded": 1, "texts encoded": 2}
    (tmp_path / "cut.png").write_bytes(picture.read_bytes()[:200])
    with pytest.raises(BadRecordError, match=r"cut\.png cannot be read"):
        model.image_vector(tmp_path / "cut.png")


@pytest.mark.parametrize("start", ["The dog runs. " * 20, "the dog " * 40])
def test_the_end_of_a_long_text_counts(start, tmp_path):
    model = Siglip(tiny_siglip(tmp_path), "cpu")
    first, second = model.text_vectors([f"{start}A zebra", f"{start}A boat"])
    assert np.abs(first - second).max() > 1e-4


def test_a_model_of_another_kind_is_refused(tmp_path):
    tiny_bert(tmp_path, ["hen"])
    with pytest.raises(UsageError, match="does not compare images with texts"):
        Siglip(str(tmp_path), "cpu").text_vector("hen")


def test_a_damaged_conversion_is_named(picture, tmp_path):
    folder = tiny_siglip(tmp_path / "model")
    model = Siglip(folder, "cpu", use_cache=False)
    model.image_vector(picture)
    if not model.name.endswith("-int8"):
        pytest.skip("only x86 CPUs convert the model")
    (converted_folder(folder) / "tokenizer.json").write_text("{")
    with pytest.raises(CapvarError, match="Delete it"):
        Siglip(folder, "cpu", use_cache=False).text_vector("hen")
