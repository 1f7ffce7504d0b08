"""From images to drafts: sources propose, the checker edits, the selector ranks, and the best gets its confidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import torch

from fewcap.data.authorship.drafts import Draft
from fewcap.graphs.nodes import EmbedTexts
from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.selection.checks.checker import EMPTIED, Checker
from fewcap.selection.checks.names import Known
from fewcap.selection.confidence import confidence_of_best
from fewcap.selection.proposals import NamedSource, propose, scorer_of
from fewcap.selection.selector import EDITS, Selector
from fewcap.selection.shortening import shorter_captions
from fewcap.selection.writer import distinct_texts
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Scorer, TextReader

ALTERNATIVES = 4
UNFAMILIAR = 0.25  # multiplies the confidence, whose parts all assume an image like the collection's


@dataclass(frozen=True)
class Drafter:
    sources: Sequence[NamedSource]
    selector: Selector
    checker: Checker

    @property
    def chunk(self) -> int:
        """A good number of images to draft at once."""
        return min(one.source.chunk for one in self.sources)

    def prefetch(self, images: ImageBatch) -> None:
        for one in self.sources:
            one.source.prefetch(images)

    def draft(self, images: ImageBatch, embed: EmbedTexts) -> list[Draft]:
        candidates, known = self.edited_candidates(images)
        return self.describe(images, self.selector.rerank(images, candidates), known, embed)

    def edited_candidates(self, images: ImageBatch) -> tuple[Candidates, list[Known]]:
        """Every candidate as the user would get it, and what could support a name in each image."""
        proposed = propose(self.sources, images)
        firsts = proposed.take(
            proposed.is_first_of((scorer_of(self.sources) or self.sources[0]).name).int().argmax(1, keepdim=True)
        )
        known = self._known(images, firsts.texts)
        return self.checker.edit(images, self._short_enough(images, proposed, known), known), known

    def describe(
        self, images: ImageBatch, ranked: Candidates, known: Sequence[Known], embed: EmbedTexts
    ) -> list[Draft]:
        """From each image's scored candidates, best first."""
        checker, best = self.checker, ranked.take(torch.zeros(len(images), 1, dtype=torch.long))
        sure = confidence_of_best(images, ranked, checker, embed)
        usable = replace(ranked, finished=ranked.finished & (ranked.costs[EDITS] < EMPTIED))
        offered = [list(map(checker.rules.with_affixes, texts)) for texts in distinct_texts(usable)]
        doubts = map(checker.doubted_names, best.texts, known)
        return [
            Draft(
                texts[0],
                round(value * (UNFAMILIAR if facts.is_unfamiliar and checker.names else 1), 3),
                tuple(texts[1 : 1 + ALTERNATIVES]),
                facts.is_unfamiliar,
                checker.suspect_copy(texts[0]) or checker.suspect_copy(original),
                tuple(words),
                source,
            )
            for texts, original, source, value, facts, words in zip(
                offered, best.originals, best.sources, sure, known, doubts, strict=True
            )
        ]

    def guesses(self, images: ImageBatch, ranked: Candidates, edited: Candidates) -> list[str]:
        """The captions that would be chosen if no name or forbidden word were taken out."""
        if edited.texts == edited.originals:
            return ranked.texts[:: ranked.width]
        return self.selector.best(self.selector.score(images, replace(edited, texts=edited.originals, costs={})))

    def doubts(self, image: ImageBatch, text: str, embed: EmbedTexts) -> list[str]:
        """For a caption of one image: the names, objects and attributes that nothing supports."""
        [known] = self._known(image, [text])
        return [*self.checker.doubted_names(text, known), *self.checker.unseen(image, text, known, embed)]

    def _short_enough(self, images: ImageBatch, proposed: Candidates, known: Sequence[Known]) -> Candidates:
        """Where no candidate is within the length limits, shorter ones take the first ones' places."""
        checker, scorer, width = self.checker, scorer_of(self.sources), proposed.width
        if not (checker.rules.instruction and scorer and isinstance(scorer.source, Scorer)):
            return proposed
        texts, nlls, finished = list(proposed.texts), proposed.mean_nll.clone(), proposed.finished.clone()
        for row, (image, group) in enumerate(zip(images.chunks(1), chunks(proposed.texts, width), strict=True)):
            fits = partial(checker.fits, known=known[row])
            if not any(map(fits, compress(group, proposed.finished[row].tolist()))):
                shorter = shorter_captions(scorer.source, image, group, fits, checker.language)
                for n, one in enumerate(shorter[:width]):
                    texts[row * width + n], nlls[row, n], finished[row, n] = one.text, one.mean_nll, True
        return replace(proposed, texts=texts, originals=texts, mean_nll=nlls, finished=finished)

    def _known(self, images: ImageBatch, texts: Sequence[str]) -> list[Known]:
        """Reading a picture is slow, so it is read only if nothing else supports a name in its text."""
        known = self.checker.known(images)
        reader = next((one.source for one in self.sources if isinstance(one.source, TextReader)), None)
        doubted = [n for n, text in enumerate(texts) if reader and self.checker.lacks_support(text, known[n])]
        if reader and doubted:
            writings = reader.transcribe(images.source.batch([images.rows[n] for n in doubted]))
            for n, writing in zip(doubted, writings, strict=True):
                known[n] = known[n]._replace(writing=writing)
        return known
