"""A local image-to-text model in transformers."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import psutil
import torch
from jinja2 import TemplateError
from PIL.Image import Image
from transformers import (
    PROCESSOR_MAPPING,
    AutoConfig,
    AutoImageProcessor,
    AutoModelForImageTextToText,
    AutoProcessor,
    LogitsProcessor,
    LogitsProcessorList,
    ProcessorMixin,
    TopPLogitsWarper,
)

from capvar_cli.errors import ModelUnavailableError, UsageError
from capvar_cli.generation.caption import Prompt
from capvar_cli.generation.faults import Reply
from capvar_cli.models.devices import placement
from capvar_cli.models.hub import announce_download, from_pretrained, loading, size_in_words
from capvar_cli.records import log
from capvar_cli.text.languages import primary

# These take no prompt, and were trained on English alone.
PLAIN_CAPTIONERS = frozenset({"git", "blip", "blip-2", "vision-encoder-decoder"})
TOP_P = 0.9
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
    usual: Any = PROCESSOR_MAPPING.get(type(config), None)
    if "video_processor" not in getattr(usual, "get_attributes", list)():
        return from_pretrained(AutoProcessor, model)
    return from_pretrained(type(usual.__name__, (usual, _WithoutVideo), {}), model)


def cap_image_tokens(processor: Any, images: Any, config: Any) -> str | None:
    """Tiles take many times as long, and add little. Returns the cap, for the signature."""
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
        self._temperature, self._nucleus = temperature, TopPLogitsWarper(TOP_P)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scores = self._nucleus(input_ids, scores / self._temperature)
        noise = [torch.empty(scores.shape[1]).exponential_(generator=g) for g in self._generators]
        # The largest score plus Gumbel noise is a draw from the softmax.
        return scores - torch.stack(noise).clamp_min(1e-20).log().to(scores.device)


def _room_for(model: str, config: Any, device: str, dtype: Any) -> tuple[str, Any]:
    """A device that has the memory, and the precision there. It is found before the download.

    A system that runs out of memory kills the process without a word.
    """
    with torch.device("meta"):
        parameters = AutoModelForImageTextToText.from_config(config).num_parameters()
    place = placement(device)
    needed = parameters * (dtype or place.dtype).itemsize + WORKING_BYTES
    needs = f"{model} needs about {size_in_words(needed)} of memory"
    if place.device == "cuda":
        if needed <= (free := torch.cuda.mem_get_info()[0]):
            return place.device, dtype or place.dtype
        needs += f", and the GPU has {size_in_words(free)} free"
        if device != "auto":
            raise ModelUnavailableError(f"{needs}. Use --device cpu, or a smaller --model.")
        log.warn(f"{needs}, so the CPU is used.")
        return _room_for(model, config, "cpu", dtype)
    memory = psutil.virtual_memory()
    if needed > memory.total + psutil.swap_memory().total:
        raise ModelUnavailableError(
            f"{needs}, and this machine has {size_in_words(memory.total)}, which is too little. "
            "Choose a smaller --model, or serve a quantised one and use --endpoint."
        )
    if needed > memory.available:
        log.warn(f"{needs}, and {size_in_words(memory.available)} is free. Close other programs.")
    return place.device, dtype or place.dtype


class LocalCaptioner:
    def __init__(
        self, model: str, languages: Sequence[str], device: str, dtype: Any = None
    ) -> None:
        config = from_pretrained(AutoConfig, model)
        self.is_plain = config.model_type in PLAIN_CAPTIONERS
        self._is_paligemma = config.model_type == "paligemma"
        self.takes_prompts = not (self.is_plain or self._is_paligemma)
        if self.is_plain and (others := [tag for tag in languages if tag[:2] != "en"]):
            raise UsageError(
                f"{model} takes no prompt and writes only English, not `{others[0]}`. "
                "Use --lang en, or another --model."
            )
        with loading(model):
            self._device, dtype = _room_for(model, config, device, dtype)
            self.processor: Any = load_processor(model, config)
            announce_download(model)
            self.model = from_pretrained(AutoModelForImageTextToText, model, dtype=dtype)
            self.model.to(self._device)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        # An encoder-decoder pair has no joint processor.
        joint = getattr(self.processor, "image_processor", None)
        self._images = joint or from_pretrained(AutoImageProcessor, model)
        added = self.tokenizer.added_tokens_decoder
        self._control_tokens = {at: token.content for at, token in added.items() if token.special}
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.image_cap = cap_image_tokens(self.processor, self._images, self.model.config)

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
        if self._is_paligemma:  # it was trained on this one prompt, and adds its own first token
            texts = [f"<image>caption {primary(request.language)}" for request in requests]
        else:
            texts = [self.prompt_text(request.prompt) for request in requests]
        start = self.tokenizer.bos_token
        inputs = self.processor(
            text=texts,
            images=[[request.image] for request in requests],
            padding=True,
            add_special_tokens=not (self._is_paligemma or (start and texts[0].startswith(start))),
            return_tensors="pt",
        )
        inputs.pop("labels", None)
        return inputs

    def _share_image_features(self, inputs: Any, requests: Sequence[Request]) -> None:
        """The two default models encode an image once, for all its languages and samples."""
        keys = [id(request.image) for request in requests]
        firsts = sorted(set(map(keys.index, keys)))
        if self.model.config.model_type in ("idefics3", "smolvlm"):
            pixels, mask = inputs.pop("pixel_values"), inputs.pop("pixel_attention_mask")
            encoded = self.model.get_image_features(pixels[firsts], mask[firsts])
        elif self.model.config.model_type == "qwen3_vl":
            grids = inputs["image_grid_thw"]
            patches = inputs.pop("pixel_values").split(grids.prod(1).tolist())
            pixels = torch.cat([patches[first] for first in firsts])
            encoded = self.model.get_image_features(pixels, grids[firsts])
        else:
            return
        rows = [firsts.index(keys.index(key)) for key in keys]
        shared = {"pooler_output": [encoded.pooler_output[row] for row in rows]}
        if layers := encoded.get("deepstack_features"):
            shared["deepstack_features"] = [[layer[row] for row in rows] for layer in layers]
        inputs["mm_encoder_outputs"] = {"image": type(encoded)(**shared)}

    @torch.inference_mode()
    def caption(
        self, requests: Sequence[Request], temperature: float, max_tokens: int, beams: int = 1
    ) -> list[Reply]:
        inputs = self.inputs(requests).to(self._device, self.model.dtype)
        if beams == 1:
            self._share_image_features(inputs, requests)
        samplers = LogitsProcessorList()
        if temperature:
            samplers.append(SeededSampler([request.seed for request in requests], temperature))
        outputs = self.model.generate(
            **inputs,
            do_sample=False,
            num_beams=beams,
            max_new_tokens=max_tokens,
            logits_processor=samplers,
        )
        has_prompt = not self.is_plain and not self.model.config.is_encoder_decoder
        new = outputs[:, inputs["input_ids"].shape[1] if has_prompt else 1 :].tolist()
        ends = {*self.tokenizer.all_special_ids, *self._control_tokens}
        texts = self.tokenizer.batch_decode(new, skip_special_tokens=True)
        return [
            {"text": text.strip(), "cut_off": len(ids) >= max_tokens and ids[-1] not in ends}
            for text, ids in zip(texts, new, strict=True)
        ]
