"""A local image-to-text model in transformers."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import psutil
import torch
import transformers
from jinja2 import TemplateError
from PIL.Image import Image
from transformers import AutoModelForImageTextToText, LogitsProcessor, ProcessorMixin

from capvar_cli.errors import ModelUnavailableError, UsageError
from capvar_cli.generation.caption import Prompt
from capvar_cli.generation.faults import Reply
from capvar_cli.models import hub
from capvar_cli.models.devices import Placement, placement, torch_threads
from capvar_cli.models.quantized import load_in_int8
from capvar_cli.records import log
from capvar_cli.text.languages import primary

# These take no prompt, and were trained on English alone.
PLAIN_CAPTIONERS = frozenset({"git", "blip", "blip-2", "vision-encoder-decoder"})
# These are known to work in int8, and to go on from a prompt that they have read.
KNOWN_FAMILIES = frozenset(
    "qwen3_vl qwen2_5_vl qwen2_vl idefics3 smolvlm internvl llava_onevision gemma3 gemma4".split()
)
# A smaller model fits as it is, gains little speed in int8, and loses more by the rounding.
FEWEST_WEIGHTS_FOR_INT8 = 1e9
TOP_P = 0.9
# In int8 that is on average, since embeddings stay in float32.
BYTES_PER_WEIGHT = {"int8": 1.7, "float16": 2, "bfloat16": 2, "float32": 4}
# Beside the weights: the libraries, and a batch's activations.
WORKING_BYTES = 1.5e9
# Enough for a sentence or a paragraph. Uncapped, Qwen3-VL spends 1,728 on a phone's photo.
IMAGE_TOKENS = 256
# SmolVLM2 reads these two even for a still image.
_NO_VIDEO = SimpleNamespace(num_frames=None, fps=None)


class _WithoutVideo(ProcessorMixin):
    """Stands between a model's processor and its base. Every video processor needs torchvision."""

    video_processor: Any = _NO_VIDEO

    def __init__(self, *parts: Any, **named: Any) -> None:
        named.pop("video_processor", None)
        ProcessorMixin.__init__(self, *(part for part in parts if part is not _NO_VIDEO), **named)

    @classmethod
    def from_dict(cls, processor_dict: dict[str, Any], **options: Any) -> Any:
        return super().from_dict({**processor_dict, "video_processor": _NO_VIDEO}, **options)

    @classmethod
    def get_attributes(cls) -> list[str]:
        names = super().get_attributes()  # type: ignore[no-untyped-call]
        return [name for name in names if name != "video_processor"]


def load_processor(model: str, config: Any) -> Any:
    usual: Any = transformers.PROCESSOR_MAPPING.get(type(config), None)
    if "video_processor" not in getattr(usual, "get_attributes", list)():
        return hub.from_pretrained(transformers.AutoProcessor, model)
    return hub.from_pretrained(type(usual.__name__, (usual, _WithoutVideo), {}), model)


def cap_image_tokens(processor: Any, images: Any, config: Any) -> str | None:
    """Tiles take many times as long, and add little. Returns the cap, for the signature.

    Qwen-VL and InternVL then have at most 256 tokens, SmolVLM 64 or 81, and LLaVA-OneVision at most
    1,485, with its overview. Gemma and PaliGemma have a fixed number of their own.
    """
    if getattr(images, "do_image_splitting", False):  # SmolVLM
        images.do_image_splitting = False
    elif config.model_type.startswith("qwen") and hasattr(images, "merge_size"):
        most = IMAGE_TOKENS * (images.patch_size * images.merge_size) ** 2
        edges = ("shortest_edge", "longest_edge")  # in spite of their names, these are areas
        images.size = type(images.size)(**{edge: min(images.size[edge], most) for edge in edges})
        return f"{IMAGE_TOKENS}-tokens"
    elif config.model_type == "internvl":
        processor.images_kwargs = {**processor.images_kwargs, "crop_to_patches": False}
        images.crop_to_patches = False
        return "one-tile"
    elif config.model_type == "llava_onevision":
        smallest = [min(images.image_grid_pinpoints)]
        images.image_grid_pinpoints = config.image_grid_pinpoints = smallest
        return "one-tile"
    return None


class Request(NamedTuple):
    image: Image
    prompt: Prompt
    seed: int
    language: str = "en"


class SeededSampler(LogitsProcessor):
    """Samples each row with its own seed, so that a caption does not depend on its batch."""

    def __init__(self, seeds: Sequence[int], temperature: float) -> None:
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self._temperature = temperature

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scores = scores / self._temperature
        for row, generator in zip(scores, self._generators, strict=True):
            chances = row.softmax(0)
            noise = torch.empty(len(row)).exponential_(generator=generator)
            # The largest score plus Gumbel noise is a draw from the softmax.
            row -= noise.clamp_min(1e-20).log().to(row.device)
            # A draw outside the nucleus gives way to the next, which spares sorting the vocabulary.
            while True:
                are_likelier = chances > chances[row.argmax()]
                if chances.where(are_likelier, 0).sum() < TOP_P:
                    break
                row.masked_fill_(~are_likelier, -torch.inf)
        return scores


def _room_for(model: str, config: Any, device: str, precision: str) -> Placement:
    """A device that has the memory, and the precision there. It is found before the download.

    A system that runs out of memory kills the process without a word.
    """
    with torch.device("meta"):
        parameters = AutoModelForImageTextToText.from_config(deepcopy(config)).num_parameters()
    place = placement(device, precision)
    is_known = config.model_type in KNOWN_FAMILIES
    if precision == "int8" and not is_known:
        raise UsageError(f"capvar cannot run {model} in int8. Leave out --precision.")
    suits_int8 = precision == "int8" or (is_known and parameters >= FEWEST_WEIGHTS_FOR_INT8)
    if place.precision == "int8" and not suits_int8:
        place = placement("cpu", "float32")
    needed = parameters * BYTES_PER_WEIGHT[place.precision] + WORKING_BYTES
    needs = f"{model} needs about {hub.size_in_words(needed)} of memory"
    if place.device == "cuda":
        if needed <= (free := torch.cuda.mem_get_info()[0]):
            return place
        needs += f", and the GPU has {hub.size_in_words(free)} free"
        if device != "auto":
            raise ModelUnavailableError(f"{needs}. Use --device cpu, or a smaller --model.")
        log.warn(f"{needs}, so the CPU is used.")
        return _room_for(model, config, "cpu", precision)
    memory = psutil.virtual_memory()
    if needed > memory.total + psutil.swap_memory().total:
        raise ModelUnavailableError(
            f"{needs}, and this machine has {hub.size_in_words(memory.total)}, which is too "
            "little. Choose a smaller --model, or serve a quantised one and use --endpoint."
        )
    if needed > memory.available:
        available = hub.size_in_words(memory.available)
        log.warn(f"{needs}, and {available} is free. Close other programs.")
    return place


class LocalCaptioner:
    def __init__(
        self, model: str, languages: Sequence[str], device: str, precision: str = "auto"
    ) -> None:
        self._name, self._config = model, hub.from_pretrained(transformers.AutoConfig, model)
        self._family = self._config.model_type
        self.is_plain = self._family in PLAIN_CAPTIONERS
        self.takes_prompts = not self.is_plain and self._family != "paligemma"
        if self.is_plain and (others := [tag for tag in languages if tag[:2] != "en"]):
            raise UsageError(
                f"{model} takes no prompt and writes only English, not `{others[0]}`. "
                "Use --lang en, or another --model."
            )
        with hub.loading(model):
            self._device, self.precision, _ = _room_for(model, self._config, device, precision)
            self.processor: Any = load_processor(model, self._config)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        # An encoder-decoder pair has no joint processor.
        joint = getattr(self.processor, "image_processor", None)
        self._images = joint or hub.from_pretrained(transformers.AutoImageProcessor, model)
        added = self.tokenizer.added_tokens_decoder
        self._control_tokens = {at: token.content for at, token in added.items() if token.special}
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.image_cap = cap_image_tokens(self.processor, self._images, self._config)
        self._last_encoded: tuple[Image | None, Any] = None, None

    @cached_property
    def model(self) -> Any:
        """Its weights, which a cached run never needs."""
        hub.announce_download(self._name)
        kind, name, config = AutoModelForImageTextToText, self._name, self._config
        with hub.loading(name):
            if self.precision == "int8":
                return load_in_int8(kind, name, config)
            loaded = hub.from_pretrained(kind, name, config=config, dtype=self.precision)
            return loaded.to(self._device)

    def prompt_text(self, prompt: Prompt) -> str:
        if not getattr(self.processor, "chat_template", None):
            image = getattr(self.processor, "image_token", "<image>")
            return f"{prompt.system}\n{prompt.user}: {image}\n{prompt.request}\n{prompt.assistant}:"

        def rendered(system: str, request: str) -> str:
            content = [{"type": "image"}, {"type": "text", "text": request}]
            user = {"role": "user", "content": content}
            first = {"role": "system", "content": [{"type": "text", "text": system}]}
            messages = [first, user] if system else [user]
            return str(self.processor.apply_chat_template(messages, add_generation_prompt=True))

        request = prompt.request
        for token in self._control_tokens.values():  # a user's `<image>` is only text
            request = request.replace(token, f"{token[0]} {token[1:]}")
        try:
            if prompt.system in (text := rendered(prompt.system, request)):
                return text
        except TemplateError:  # some templates have no system role
            pass
        return rendered("", f"{prompt.system}\n{request}")

    def inputs(self, requests: Sequence[Request]) -> Any:
        if self.is_plain:
            return self._images([request.image for request in requests], return_tensors="pt")
        if not self.takes_prompts:  # PaliGemma knows this one prompt, and adds its first token
            texts = [f"<image>caption {primary(request.language)}" for request in requests]
        else:
            texts = [self.prompt_text(request.prompt) for request in requests]
        start = self.tokenizer.bos_token
        inputs = self.processor(
            text=texts,
            images=[[request.image] for request in requests],
            padding=True,
            add_special_tokens=self.takes_prompts and not (start and texts[0].startswith(start)),
            return_tensors="pt",
        )
        inputs.pop("labels", None)
        return inputs

    def share_image_features(self, inputs: Any, requests: Sequence[Request]) -> None:
        """The two default models encode an image once, for all its languages and samples."""
        if self._family in ("idefics3", "smolvlm"):
            pixels = inputs.pop("pixel_values").split(1)
            layouts = inputs.pop("pixel_attention_mask")
        elif self._family == "qwen3_vl":
            layouts = inputs["image_grid_thw"]
            pixels = inputs.pop("pixel_values").split(layouts.prod(1).tolist())
        else:
            return
        encoded = []
        for request, own, layout in zip(requests, pixels, layouts.split(1), strict=True):
            if request.image is not self._last_encoded[0]:
                self._last_encoded = request.image, self.model.get_image_features(own, layout)
            encoded.append(self._last_encoded[1])
        shared = {"pooler_output": [image.pooler_output[0] for image in encoded]}
        if self._family == "qwen3_vl":
            layers = zip(*(image.deepstack_features for image in encoded), strict=True)
            shared["deepstack_features"] = [[own[0] for own in layer] for layer in layers]
        inputs["mm_encoder_outputs"] = {"image": type(encoded[0])(**shared)}

    def _read_prompts(self, requests: Sequence[Request]) -> dict[str, Any]:
        """Inputs that go on from the prompts, each of which is read once for all its samples."""
        keys = [(id(request.image), request.prompt) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        rows = torch.tensor([list(distinct).index(key) for key in keys], device=self._device)
        inputs = self.inputs(list(distinct.values())).to(self._device, self.model.dtype)
        rest = {name: inputs[name][rows] for name in ("input_ids", "attention_mask")}
        shape = inputs["input_ids"].shape
        # The last token is left for each sample to begin with.
        inputs.update({name: part[:, :-1] for name, part in inputs.items() if part.shape == shape})
        self.share_image_features(inputs, list(distinct.values()))
        options = {"use_cache": True, "cache_implementation": None}
        one_step = {"do_sample": False, "num_beams": 1, "min_new_tokens": 1, "max_new_tokens": 1}
        read = self.model.generate(**inputs, **options, **one_step, return_dict_in_generate=True)
        read.cache.reorder_cache(rows)
        if self._family.startswith("qwen"):  # it notes how far each image has moved the positions
            self.model.base_model.rope_deltas = self.model.base_model.rope_deltas[rows]
        return {**rest, **options, "cache": read.cache}

    @torch.inference_mode()
    def caption(
        self, requests: Sequence[Request], temperature: float, max_tokens: int, beams: int = 1
    ) -> list[Reply]:
        samplers, model = transformers.LogitsProcessorList(), self.model
        if temperature:
            samplers.append(SeededSampler([request.seed for request in requests], temperature))
        options = {"do_sample": False, "num_beams": beams, "max_new_tokens": max_tokens}
        # torch's idle threads would spin on the cores that int8 needs.
        with torch_threads(1 if self.precision == "int8" else torch.get_num_threads()):
            if beams == 1 and self._family in KNOWN_FAMILIES:
                inputs = self._read_prompts(requests)
            else:
                inputs = self.inputs(requests).to(self._device, model.dtype)
            outputs = model.generate(**inputs, **options, logits_processor=samplers)
        has_prompt = not self.is_plain and not self.model.config.is_encoder_decoder
        new = outputs[:, inputs["input_ids"].shape[1] if has_prompt else 1 :].tolist()
        ends = {*self.tokenizer.all_special_ids, *self._control_tokens}
        texts = self.tokenizer.batch_decode(new, skip_special_tokens=True)
        return [
            {"text": text.strip(), "cut_off": len(ids) >= max_tokens and ids[-1] not in ends}
            for text, ids in zip(texts, new, strict=True)
        ]
