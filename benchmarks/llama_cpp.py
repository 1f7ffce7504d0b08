"""The fine-tuned SmolVLM under `llama.cpp`: its two GGUF files, and its server's captions."""

import base64
import json
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

import gguf
import torch
from torch import Tensor

from benchmarks.library import Library
from fewcap.sources.pretrained.prompts import REQUEST

SERVER = "llama-server"
EXACT, SMALL = gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.Q8_0
EDGE, OVERVIEW = "<fake_token_around_image>", "<global-img>"


class Answer(NamedTuple):
    caption: str
    prompt_tokens: int
    reading: float  # the seconds spent on the image and the prompt


def convert(library: Library, folder: Path) -> tuple[Path, Path]:
    """The language model, and the tower with its connector."""
    config, files = library.model.config, (folder / "text.gguf", folder / "vision.gguf")
    text, vision = gguf.GGUFWriter(files[0], "llama"), gguf.GGUFWriter(files[1], "clip")
    _describe_text(text, config.text_config, library.base)
    _describe_vision(vision, config)
    words = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.text_config.num_hidden_layers)
    pixels = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, config.vision_config.num_hidden_layers)
    for name, weight in library.model.state_dict().items():
        if "lora_" in name:  # merged already
            continue
        name = name.replace(".base_layer", "").replace("text_model.", "")
        writer, names = (vision, pixels) if "vision_model" in name or "connector" in name else (text, words)
        if writer is text and name.endswith(("q_proj.weight", "k_proj.weight")):  # it turns neighbours, not halves
            weight = weight.unflatten(0, (-1, 2, config.text_config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        kind = SMALL if weight.dim() == 2 and "position" not in name else EXACT
        stored = gguf.quantize(weight.cpu().numpy(), kind)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), stored, raw_dtype=kind)
    for writer in (text, vision):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return files


def answers(files: tuple[Path, Path], images: Sequence[bytes], length: int) -> list[Answer]:
    """Greedy ones, from starting the server on. It reads each image twice: as an overview, and as one slice."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [SERVER, "-m", files[0], "--mmproj", files[1], "--port", str(port), "-t", str(torch.get_num_threads())]
    command += ["--no-warmup", "--cache-ram", "0", "-c", "2048", "-np", "1"]
    address, opener = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))

    def is_ready() -> bool:
        with suppress(OSError), opener.open(f"{address}/health"):
            return True
        return False

    def answer(image: bytes) -> Answer:
        url = "data:image/jpeg;base64," + base64.b64encode(image).decode()
        picture = {"type": "image_url", "image_url": {"url": url}}
        turn = {"role": "user", "content": [picture, {"type": "text", "text": REQUEST}]}
        body = json.dumps({"messages": [turn], "temperature": 0, "max_tokens": length}).encode()
        with opener.open(Request(f"{address}/v1/chat/completions", body, {"Content-Type": "application/json"})) as said:
            found = json.load(said)
        text = found["choices"][0]["message"]["content"].strip()
        return Answer(text, found["usage"]["prompt_tokens"], found["timings"]["prompt_ms"] / 1000)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready():
                if server.poll() is not None:
                    raise SystemExit(f"{SERVER} could not load the model")
                time.sleep(0.1)
            return list(map(answer, images))
        finally:
            server.terminate()


def as_it_reads(library: Library, paths: Sequence[Path]) -> dict[str, Tensor]:
    """The library's inputs, as the server has them: a space, and then the image twice."""
    processor, tokens = library.base.processor, library.tokens(paths)
    tile = processor.image_token * tokens.shape[1]
    twice = f" {EDGE}<row_1_col_1>{tile}\n\n{EDGE}{OVERVIEW}{tile}{EDGE}"
    text = library.base.chat(REQUEST).replace(processor.image_token, twice)
    ids = processor.tokenizer([text] * len(paths), add_special_tokens=False, return_tensors="pt").input_ids
    return library.embedded(ids.to(tokens.device), tokens.repeat(1, 2, 1))


def _describe_text(writer: gguf.GGUFWriter, config: Any, base: Any) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    tokenizer, numbers = base.processor.tokenizer, range(config.vocab_size)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(numbers)))
    added = set(tokenizer.added_tokens_decoder)
    writer.add_token_types([gguf.TokenType.CONTROL if n in added else gguf.TokenType.NORMAL for n in numbers])
    gguf.SpecialVocab(base._folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _describe_vision(writer: gguf.GGUFWriter, config: Any) -> None:
    tower = config.vision_config
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config.text_config.hidden_size)
    writer.add_vision_projector_scale_factor(config.scale_factor)
    writer.add_vision_image_size(tower.image_size)
    writer.add_vision_preproc_image_size(tower.image_size)  # so that there is one slice, with no padding
    writer.add_vision_patch_size(tower.patch_size)
    writer.add_vision_embedding_length(tower.hidden_size)
    writer.add_vision_feed_forward_length(tower.intermediate_size)
    writer.add_vision_block_count(tower.num_hidden_layers)
    writer.add_vision_head_count(tower.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(tower.layer_norm_eps)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
