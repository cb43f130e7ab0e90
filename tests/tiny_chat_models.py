"""Tiny captioners whose folders declare what the real repositories do: the config, the names of
the processor and its parts, and a chat template with the same turns and image marks."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

ENGLISH_WORDS = (
    "a the with on and dog cat boat tree man woman ball grass red green holds sits".split()
)
WORDS = [*ENGLISH_WORDS, *"ein der mit Hund Katze Boot Baum 猫 犬 が の 木".split()]
TEXT = {
    **{"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16},
    **{"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3},
}
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML_TOKENS = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
GEMMA_TOKENS = {f"{name}_token": f"<{name}>" for name in ("bos", "eos", "pad")}


def _template(
    image, opening="<|im_start|>ROLE\n", closing="<|im_end|>\n", start="", writer="assistant"
):
    parts = (
        "{% for part in m['content'] %}{% if part['type'] == 'image' %}"
        + image
        + "{% else %}{{ part['text'] }}{% endif %}{% endfor %}"
    )
    turn = opening.replace("ROLE", "{{ m['role'] }}") + parts + "{{ " + repr(closing) + " }}"
    prompt = "{% if add_generation_prompt %}{{ " + repr(opening.replace("ROLE", writer)) + " }}"
    return start + "{% for m in messages %}" + turn + "{% endfor %}" + prompt + "{% endif %}"


def _tokenizer(marks, named, extra):
    """Bytes, so that it reads every prompt, and a few whole words, which are all that it writes."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words = [splitter.pre_tokenize_str(f" {word}")[0][0] for word in WORDS]
    tokenizer = Tokenizer(models.BPE({t: n for n, t in enumerate([*words, *alphabet])}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    tokenizer.add_special_tokens([*named.values(), *marks, *extra.values()])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, extra_special_tokens=extra, **named
    )


def _qwen(version):
    marks = [f"<|{name}|>" for name in ("vision_start", "vision_end", "image_pad", "video_pad")]
    tokenizer = _tokenizer([*CHATML, *marks], CHATML_TOKENS, {})
    names = ("vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id")
    patch = 16 if version == "Qwen3VL" else 14
    vision = {"depth": 2, "hidden_size": 32, "num_heads": 2, "patch_size": patch} | {
        "Qwen2VL": {"embed_dim": 32},
        "Qwen2_5_VL": {
            "out_hidden_size": 32,
            "intermediate_size": 32,
            "fullatt_block_indexes": [1],
        },
        "Qwen3VL": {
            "out_hidden_size": 32,
            "intermediate_size": 32,
            "deepstack_visual_indexes": [0, 1],
        },
    }[version]
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [4, 2, 2]}
    config = getattr(transformers, f"{version}Config")(
        text_config={
            **TEXT,
            "vocab_size": len(tokenizer),
            "rope_parameters": rope,
            "bos_token_id": None,
            "eos_token_id": None,
        },
        vision_config=vision,
        **dict(zip(names, tokenizer.convert_tokens_to_ids(marks), strict=True)),
    )
    images = {"image_processor_type": "Qwen2VLImageProcessor", "patch_size": patch, "merge_size": 2}
    if version == "Qwen3VL":
        images["image_processor_type"] += "Fast"
        images["size"] = {"longest_edge": 16777216, "shortest_edge": 65536}
    else:
        images |= {"min_pixels": 3136, "max_pixels": 12845056}
    template = _template("<|vision_start|><|image_pad|><|vision_end|>")
    return config, tokenizer, f"{version}Processor", images, {}, template


def _internvl():
    extra = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    tokenizer = _tokenizer(CHATML, CHATML_TOKENS, extra)
    config = transformers.InternVLConfig(
        text_config={**TEXT, "model_type": "qwen2", "vocab_size": len(tokenizer)},
        vision_config={**TOWER, "image_size": [448, 448], "patch_size": [14, 14]},
        image_token_id=tokenizer.context_image_token_id,
    )
    images = {
        "image_processor_type": "GotOcr2ImageProcessorFast",
        "max_patches": 12,
        "size": {"height": 448, "width": 448},
    }
    return (
        config,
        tokenizer,
        "InternVLProcessor",
        images,
        {"image_seq_length": 256},
        _template("<IMG_CONTEXT>\n"),
    )


def _onevision():
    tokenizer = _tokenizer([*CHATML, "<image>", "<video>"], CHATML_TOKENS, {})
    image, video = tokenizer.convert_tokens_to_ids(["<image>", "<video>"])
    config = transformers.LlavaOnevisionConfig(
        text_config={**TEXT, "model_type": "qwen2", "vocab_size": len(tokenizer)},
        vision_config={
            **TOWER,
            "model_type": "siglip_vision_model",
            "image_size": 384,
            "patch_size": 14,
            "vision_use_head": False,
        },
        image_token_index=image,
        video_token_index=video,
    )
    images = {"image_processor_type": "LlavaOnevisionImageProcessor"}
    joint = {"num_image_tokens": 729, "vision_feature_select_strategy": "full"}
    return config, tokenizer, "LlavaOnevisionProcessor", images, joint, _template("<image>\n")


def _smolvlm2():
    marks = ["<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>"]
    tokenizer = _tokenizer([*CHATML, *marks], {**CHATML_TOKENS, "bos_token": "<|im_start|>"}, {})
    config = transformers.SmolVLMConfig(
        text_config={**TEXT, "model_type": "llama", "vocab_size": len(tokenizer)},
        vision_config={**TOWER, "image_size": 512, "patch_size": 16},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=4,
    )
    images = {
        "image_processor_type": "SmolVLMImageProcessor",
        "do_image_splitting": True,
        "max_image_size": {"longest_edge": 512},
    }
    template = _template("<image>", "ROLE: ", "<end_of_utterance>\n", "<|im_start|>")
    return config, tokenizer, "SmolVLMProcessor", images, {"image_seq_len": 64}, template


def _gemma3():
    extra = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    }
    tokenizer = _tokenizer(["<start_of_turn>", "<end_of_turn>"], GEMMA_TOKENS, extra)
    config = transformers.Gemma3Config(
        text_config={**TEXT, "vocab_size": len(tokenizer)},
        vision_config={**TOWER, "image_size": 448, "patch_size": 14, "vision_use_head": False},
        **{f"{name}_index": getattr(tokenizer, f"{name}_id") for name in extra},
    )
    images = {"image_processor_type": "Gemma3ImageProcessor", "size": {"height": 448, "width": 448}}
    template = _template(
        "<start_of_image>", "<start_of_turn>ROLE\n", "<end_of_turn>\n", "{{ bos_token }}", "model"
    )
    return config, tokenizer, "Gemma3Processor", images, {"image_seq_length": 256}, template


def _gemma4():
    extra = {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
    extra |= {"boa_token": "<|audio>", "eoa_token": "<audio|>", "audio_token": "<|audio|>"}
    tokenizer = _tokenizer(["<|turn>", "<turn|>", "<|video|>"], GEMMA_TOKENS, extra)
    sizes = {"vocab_size": len(tokenizer), "vocab_size_per_layer_input": len(tokenizer)}
    config = transformers.Gemma4Config(
        text_config={**TEXT, **sizes, "hidden_size_per_layer_input": 8, "global_head_dim": 16},
        vision_config={**TOWER, "num_key_value_heads": 2, "head_dim": 16},
        image_token_id=tokenizer.image_token_id,
    )
    images = {"image_processor_type": "Gemma4ImageProcessor", "max_soft_tokens": 280}
    joint = {
        "image_processor": images,
        "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
        "video_processor": {"video_processor_type": "Gemma4VideoProcessor"},
    }
    template = _template("<|image|>", "<|turn>ROLE\n", "<turn|>\n", "{{ bos_token }}", "model")
    return config, tokenizer, "Gemma4Processor", None, joint, template


def _paligemma():
    tokenizer = _tokenizer(["<image>"], GEMMA_TOKENS, {})
    config = transformers.PaliGemmaConfig(
        text_config={**TEXT, "model_type": "gemma", "vocab_size": len(tokenizer)},
        vision_config={**TOWER, "image_size": 224, "patch_size": 14, "vision_use_head": False},
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        hidden_size=32,
        projection_dim=32,
    )
    images = {
        "image_processor_type": "SiglipImageProcessor",
        "image_seq_length": 256,
        "size": {"height": 224, "width": 224},
    }
    return config, tokenizer, "PaliGemmaProcessor", images, {}, None


FAMILIES = {
    "qwen3-vl": lambda: _qwen("Qwen3VL"),
    "qwen2-vl": lambda: _qwen("Qwen2VL"),
    "qwen2.5-vl": lambda: _qwen("Qwen2_5_VL"),
    "internvl": _internvl,
    "llava-onevision": _onevision,
    "smolvlm2": _smolvlm2,
    "gemma-3": _gemma3,
    "gemma-4": _gemma4,
    "paligemma": _paligemma,
}


def tiny_chat_model(folder, family, resize=lambda config: config, written=WORDS):
    """It writes only the words of `written`, which are the first of WORDS."""
    torch.manual_seed(0)
    config, tokenizer, processor, images, joint, template = FAMILIES[family]()
    model = transformers.AutoModelForImageTextToText.from_config(
        resize(config), dtype=torch.bfloat16
    )
    size = model.config.get_text_config().vocab_size
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        suppress_tokens=[n for n in range(len(written), size) if n != tokenizer.eos_token_id],
        min_new_tokens=4,
        exponential_decay_length_penalty=(8, 1.5),
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    files = {
        "preprocessor_config.json": images and {**images, "processor_class": processor},
        "processor_config.json": joint and {**joint, "processor_class": processor},
        "chat_template.json": template and {"chat_template": template},
    }
    for name, content in files.items():
        if content:
            (folder / name).write_text(json.dumps(content))
    return folder
