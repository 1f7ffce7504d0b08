"""Tiny random models of the families whose processors need torchvision. Their tokens are bytes."""

import tiny_pretrained
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

NAMED = {
    **dict.fromkeys(["image_token", "context_image_token"], "<image>"),
    **dict.fromkeys(["boi_token", "start_image_token", "image_start_token", "vision_start_token"], "<boi>"),
    **dict.fromkeys(["eoi_token", "end_image_token", "image_end_token", "vision_end_token"], "<eoi>"),
    **{"video_token": "<|video|>", "audio_token": "<audio>", "boa_token": "<boa>", "eoa_token": "<eoa>"},
}
SPECIAL = ["<pad>", "<s>", "<end>", *dict.fromkeys(NAMED.values())]
IMAGE, BOI, EOI, VIDEO, AUDIO = range(3, 8)
SYMBOLS = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
LAYERS = tiny_pretrained.LAYERS
TEXT = {**LAYERS, "num_key_value_heads": 1, "vocab_size": len(SYMBOLS), "initializer_range": 0.2}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def qwen(config_class, processor_class, video_class, text, vision):
    rope = {"rope_type": "default", "rope_theta": 100.0, "partial_rotary_factor": 1.0, "mrope_section": [2, 3, 3]}
    tower = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32}
    config = config_class(
        text_config=TEXT | {"rope_parameters": rope} | text,
        vision_config=tower | {"patch_size": 8, "initializer_range": 0.2} | vision,
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        vision_start_token_id=BOI,
        vision_end_token_id=EOI,
    )
    pictures = hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 32**2, "longest_edge": 80**2})
    return config, processor_class, {"image_processor": pictures, "video_processor": video_class()}


def qwen2_5_vl():
    vision = {"window_size": 32, "fullatt_block_indexes": [1]}
    return qwen(hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor, {}, vision)


def qwen3_vl():
    vision = {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]}
    return qwen(hf.Qwen3VLConfig, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor, {"head_dim": 16}, vision)


def qwen3_5():
    text = {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
    text |= {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    return qwen(hf.Qwen3_5Config, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor, text, {"num_position_embeddings": 16})


def gemma4():
    """With a sliding window shorter than any prompt, per-layer embeddings, and layers that share their keys."""
    text = {"head_dim": 16, "global_head_dim": 16, "sliding_window": 8, "final_logit_softcapping": 30.0}
    text |= {"vocab_size_per_layer_input": len(SYMBOLS), "hidden_size_per_layer_input": 8, "num_kv_shared_layers": 2}
    text |= {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
    vision = {"num_key_value_heads": 2, "head_dim": 16, "patch_size": 4, "pooling_kernel_size": 2}
    config = hf.Gemma4Config(
        text_config=TEXT | text,
        vision_config=LAYERS | vision | {"position_embedding_size": 160, "initializer_range": 0.2},
        image_token_id=IMAGE,
        video_token_id=VIDEO,
        audio_token_id=AUDIO,
        boi_token_id=BOI,
        eoi_token_id=EOI,
    )
    pictures = hf.Gemma4ImageProcessor(patch_size=4, pooling_kernel_size=2, max_soft_tokens=70)
    others = {"feature_extractor": hf.Gemma4AudioFeatureExtractor(), "video_processor": hf.Gemma4VideoProcessor()}
    return config, hf.Gemma4Processor, {"image_processor": pictures, **others}


def internvl():
    vision = LAYERS | {"image_size": [32, 32], "patch_size": [8, 8]}
    config = hf.InternVLConfig(text_config=TEXT | {"model_type": "qwen2"}, vision_config=vision, image_token_id=IMAGE)
    pictures = hf.GotOcr2ImageProcessor(size={"height": 32, "width": 32})
    parts = {"image_processor": pictures, "video_processor": hf.InternVLVideoProcessor(), "image_seq_length": 4}
    return config, hf.InternVLProcessor, parts


def lfm2_vl():
    config = hf.Lfm2VlConfig(
        text_config=TEXT | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
        vision_config=LAYERS | {"patch_size": 8, "num_patches": 16},
        projector_hidden_size=32,
        image_token_id=IMAGE,
    )
    sizes = {"encoder_patch_size": 8, "tile_size": 32, "min_image_tokens": 4, "max_image_tokens": 32}
    pictures = hf.Lfm2VlImageProcessor(do_image_splitting=False, **sizes)
    return config, hf.Lfm2VlProcessor, {"image_processor": pictures}


FAMILIES = {make.__name__: make for make in (qwen2_5_vl, qwen3_vl, qwen3_5, gemma4, internvl, lfm2_vl)}


def write(folder, family):
    if family not in FAMILIES:
        return tiny_pretrained.write(folder, family)
    torch.manual_seed(0)
    core = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(SYMBOLS)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(SPECIAL)
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token="<end>", extra_special_tokens=NAMED
    )
    template = tiny_pretrained.TEMPLATE.replace("IMAGE", "<boi><image><eoi>" if "qwen" in family else "<image>")
    config, processor_class, parts = FAMILIES[family]()
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor_class(tokenizer=tokenizer, chat_template=template, **parts).save_pretrained(folder)
    return folder
