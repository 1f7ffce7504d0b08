"""`WordCaptioner`: a word-level network with its vocabulary, which writes and scores captions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.runtime import processes
from fewcap.runtime.batching import chunks
from fewcap.runtime.config import Changes
from fewcap.runtime.fitting import some_of
from fewcap.sources.config import CaptionerConfig, Recipe, SearchConfig, Tokens
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate, Captioner, Materials, Reward, Sampling, Targets, TokenValues
from fewcap.sources.words import decoding, presets
from fewcap.sources.words.guidance import steer_toward
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.known_phrases import KnownPhrases, runs_of
from fewcap.sources.words.losses import TokenReward, cross_entropies, self_critical_losses
from fewcap.sources.words.network import WordNetwork
from fewcap.sources.words.treebank import TreebankVocabulary
from fewcap.sources.words.vocabulary import END, UNKNOWN, Caption, Vocabulary

VOCABULARIES: dict[Tokens, type[Vocabulary]] = {"verbatim": Vocabulary, "treebank": TreebankVocabulary}
CALIBRATION_IMAGES = 500
LEAST_LIMIT = 24  # tokens
OUTLIER = 3  # a caption over this many times the 90th percentile of length does not raise the length limit


class WordCaptioner(Captioner):
    """A subclass names its `architecture`, which by default reads the backbone's grid or a detector's regions."""

    architecture: ClassVar[type[WordNetwork]]
    reads_regions = True
    network: WordNetwork
    phrases: Sequence[Sequence[int]] = ()  # the runs of three tokens that its search prefers

    def __init__(self, network: WordNetwork, vocabulary: Vocabulary, search: SearchConfig, language: Language) -> None:
        self.network, self.vocabulary, self.search, self.language = network, vocabulary, search, language
        self.target = lru_cache(1 << 16)(partial(vocabulary.target, max_length=search.max_length))

    @classmethod
    def of(cls, architecture: type[WordNetwork]) -> type["WordCaptioner"]:
        return type(architecture.__name__, (cls,), {"architecture": architecture})

    @classmethod
    def defaults(cls) -> Changes:
        return presets.DEFAULTS

    @classmethod
    def preset(cls, name: str) -> Changes:
        return presets.PRESETS[name]

    @classmethod
    def build(cls, recipe: Recipe, materials: Materials) -> Self:
        texts, language = materials.texts, recipe.language
        extra = processes.broadcast(cls.extra_words(materials))
        vocabulary = VOCABULARIES[recipe.tokens].build(texts, recipe.min_word_count, extra, recipe.words)
        limit = recipe.search.max_length or length_limit([len(vocabulary.encode(text)) for text in texts])
        network = cls.architecture(recipe.model, cls.feature_width(materials), len(vocabulary))
        captioner = cls(network, vocabulary, replace(recipe.search, max_length=limit), language)
        captioner.prepare(recipe, materials)
        return captioner

    @classmethod
    def extra_words(cls, materials: Materials) -> Collection[str]:
        """Lower-case words to add to the vocabulary, even if no caption has them."""
        return ()

    @classmethod
    def feature_width(cls, materials: Materials) -> int:
        return materials.cache.width

    def prepare(self, recipe: Recipe, materials: Materials) -> None:
        """Fit the parts that are fixed before training, and move the network to the backbone's device."""
        seen = materials.described.images if len(materials.described) else materials.undescribed
        inputs = self.inputs(seen.batch(some_of(len(seen), CALIBRATION_IMAGES)))
        self.network.calibrate(inputs, [self.language.is_content(form) for form in self.vocabulary.forms])
        self.network.to(materials.cache.backbone.device)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        saved = {
            "model": asdict(self.network.config),
            "feature_width": self.network.feature_width,
            "tokens": next(name for name, kind in VOCABULARIES.items() if type(self.vocabulary) is kind),
            "max_length": self.search.max_length,
            "vocabulary": asdict(self.vocabulary),
            "phrases": self.phrases,
        }
        return saved, self.network.state_dict()

    @classmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], search: SearchConfig, language: Language
    ) -> Self:
        vocabulary = VOCABULARIES[saved["tokens"]](**saved["vocabulary"])
        network = cls.architecture(CaptionerConfig(**saved["model"]), saved["feature_width"], len(vocabulary))
        network.load_state_dict(tensors)
        captioner = cls(network, vocabulary, replace(search, max_length=saved["max_length"]), language)
        captioner.phrases = saved["phrases"]
        return captioner

    def inputs(self, images: ImageBatch) -> Inputs:
        return Inputs.regions(images, self.network.config.grid)

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        decoded = decoding.beam_search(self.network, self.inputs(images), self.search, count, self._known_phrases)
        return self._candidates(decoded, count)

    def preferring_phrases_of(self, texts: Sequence[str]) -> Self:
        """A copy whose search keeps to these captions' phrases. A student learns less from such plain captions."""
        (other := self.copy()).phrases = runs_of([self.target(text) for text in texts])
        other.__dict__.pop("_known_phrases", None)
        return other

    @cached_property
    def _known_phrases(self) -> KnownPhrases | None:
        return KnownPhrases(self.phrases, len(self.vocabulary), self.network.device) if self.phrases else None

    def sample(self, images: ImageBatch, count: int, how: Sampling) -> list[list[Candidate]]:
        decoded = decoding.sample(
            self.network,
            self.inputs(images),
            count,
            self.search.max_length,
            top_k=how.top_k,
            temperature=how.temperature,
            repeat_cost=self.search.repeat_cost,
            steer=steer_toward(how.guidance, self.vocabulary, self.network.device) if how.guidance else None,
        )
        return self._candidates(decoded, count)

    def can_write(self, text: str) -> bool:
        caption = self.target(text)
        return len(caption) > 1 and caption[-1] == END and UNKNOWN not in caption

    def log_probs(self, images: ImageBatch, texts: Sequence[str]) -> TokenValues:
        """Each token's log-probability, which is minus infinity for a word outside the vocabulary."""
        return self._replay(self.inputs(images), [self.target(text) for text in texts])

    def explore(self, images: ImageBatch, count: int) -> tuple[list[str], TokenValues]:
        inputs = self.inputs(images)
        captions = decoding.sample(self.network, inputs, count, self.search.max_length).captions
        log_probs = self._replay(inputs, captions)  # first, so that a GPU works on it meanwhile
        return [self.vocabulary.decode(caption) for caption in captions], log_probs

    def token_losses(self, targets: Sequence[Targets], smoothing: float) -> TokenValues:
        inputs = Inputs.join([self.inputs(some.images) for some in targets])
        return self.losses_of(inputs, [self.target(text) for some in targets for text in some.texts], smoothing)

    def losses_of(self, inputs: Inputs, captions: Sequence[Caption], smoothing: float) -> TokenValues:
        losses, predicted = cross_entropies(self.network, inputs, captions, smoothing)
        return TokenValues(losses, predicted.captions, list(map(len, captions)))

    def self_critical(self, images: ImageBatch, reward: Reward, samples: int) -> Tensor:
        def of_tokens(captions: list[Caption], rows: list[int]) -> np.ndarray:
            return reward(list(map(self.vocabulary.decode, captions)), [END in caption for caption in captions], rows)

        return self.rewarded_losses(self.inputs(images), of_tokens, samples)

    def rewarded_losses(self, inputs: Inputs, reward: TokenReward, samples: int) -> Tensor:
        return self_critical_losses(self.network, inputs, reward, samples, self.search.max_length)[0]

    def _replay(self, inputs: Inputs, captions: Sequence[Caption]) -> TokenValues:
        scores, predicted = decoding.replay(self.network, inputs, captions)
        return TokenValues(scores, predicted.captions, list(map(len, captions)))

    def _candidates(self, decoded: decoding.Decoded, count: int) -> list[list[Candidate]]:
        found = [
            Candidate(self.language.mend(self.vocabulary.decode(caption)), -total / len(caption), caption[-1] == END)
            for caption, total in zip(decoded.captions, decoded.log_probabilities.tolist(), strict=True)
        ]
        return [list(group) for group in chunks(found, count)]


def length_limit(lengths: Sequence[int]) -> int:
    """A length limit that fits all captions of these lengths, except outliers."""
    ceiling = OUTLIER * np.quantile(lengths, 0.9)
    return max(LEAST_LIMIT, *(length for length in lengths if length <= ceiling))
