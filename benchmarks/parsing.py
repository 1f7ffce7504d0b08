"""The sentence parser against a generating model of Flan-T5-small's size."""

from collections.abc import Iterator

import torch
import transformers

import fewcap
from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, faster, race, timed
from fewcap.languages.english.scene_graph import SceneGraph
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device

FLAN_T5_SMALL = {"d_model": 512, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "feed_forward_proj": "gated-gelu"}
BATCH = 64
RATE = 2000  # captions a second


def parsing(materials: Materials) -> Iterator[Row]:
    """The peer has random weights. It reads a token for each word, and writes as many as our graph would take."""
    items = materials.items("train", materials.count(1000))
    captions = list(dict.fromkeys(caption for item in items for caption in item.captions))
    (ours,) = race([lambda: fewcap.parse(captions)], 3)

    config = transformers.T5Config(**FLAN_T5_SMALL, decoder_start_token_id=0)
    peer = transformers.T5ForConditionalGeneration(config).to(best_device()).eval()
    some = range(min(len(captions), materials.count(512)))
    lengths = sorted((_tokens(ours.result[n]), len(captions[n].split()) + 1) for n in some)

    def generate() -> None:
        for batch in chunks(lengths, BATCH):
            written, read = torch.tensor(batch).float().mean(0).round().int().tolist()
            inputs = torch.randint(2, config.vocab_size, (len(batch), read), device=peer.device)
            peer.generate(inputs, min_new_tokens=written, max_new_tokens=written, do_sample=False)

    same = all(fewcap.parse([captions[n]]) == [ours.result[n]] for n in some)
    check, each = Check("graphs equal those parsed one by one", same), ours.seconds / len(captions)
    yield faster("Sentence parsing, a caption", each, timed(generate).seconds / len(some), 50, check)
    yield Row("Sentence parsing, a second", f"{1 / each:,.0f}", "", "", f"{RATE:,}", 1 / each >= RATE, check)


def _tokens(graph: SceneGraph) -> int:
    """The words and marks of "( dog , is , brown ) , ( dog , on , sofa )", and the end."""
    facts = [*((owner, "is", quality) for owner, quality in graph.attributes), *graph.relations]
    return len(" , ".join(f"( {' , '.join(fact)} )" for fact in facts).split()) + 1
