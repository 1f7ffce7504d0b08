"""Random image-text-to-text models, small enough for tests. Their tokens are bytes."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role }}:{% for part in m.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %} {{ part.text }}{% endif %}{% endfor %}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
SPECIAL = ["<pad>", "<s>", "<end>", "<image>", "<boi>", "<eoi>", "<fake_token_around_image>", "<global-img>"]
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = {**LAYERS, "image_size": 32, "patch_size": 8}


def write(folder, family):
    torch.manual_seed(0)
    symbols = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(symbols)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(SPECIAL)
    named = {"image_token": "<image>", "boi_token": "<boi>", "eoi_token": "<eoi>"}
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token="<end>", extra_special_tokens=named
    )
    template, image = TEMPLATE.replace("IMAGE", "<boi>" if family == "gemma3" else "<image>"), SPECIAL.index("<image>")
    if family == "idefics3":
        pictures = hf.Idefics3ImageProcessorPil(max_image_size={"longest_edge": 32})
        processor = hf.Idefics3Processor(pictures, tokenizer, image_seq_len=4, chat_template=template)
    elif family == "gemma3":
        pictures = hf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
        processor = hf.Gemma3Processor(pictures, tokenizer, image_seq_length=4, chat_template=template)
    else:
        pictures = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
        options = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        processor = hf.LlavaProcessor(pictures, tokenizer, patch_size=8, chat_template=template, **options)

    text = {**LAYERS, "num_key_value_heads": 1, "vocab_size": len(tokenizer), "initializer_range": 0.2}
    text.update(pad_token_id=0, bos_token_id=1, eos_token_id=2)
    if family == "idefics3":
        config = hf.Idefics3Config(text_config=text, vision_config=VISION, image_token_id=image, pad_token_id=0)
    elif family == "gemma3":
        tokens = {"image_token_index": image, "boi_token_index": image + 1, "eoi_token_index": image + 2}
        config = hf.Gemma3Config(
            text_config=text | {"head_dim": 16}, vision_config=VISION, mm_tokens_per_image=4, **tokens
        )
    else:
        config = hf.LlavaConfig(text_config=text, vision_config=VISION, image_token_index=image)
    model = hf.AutoModelForImageTextToText.from_config(config)
    if family == "gemma3":
        torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight, std=0.03)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
