"""The last step of every draft: taking out what it may not state, and flagging what a person should look at."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.graphs.comparison import unsupported_nodes
from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.nodes import EmbedTexts
from fewcap.languages.generic import Language
from fewcap.languages.graph import Kind
from fewcap.languages.names.removing import loose_ends, without, without_trimmings
from fewcap.languages.names.words import keys_of, words_of
from fewcap.selection.checks.familiarity import Familiarity
from fewcap.selection.checks.names import Known, Names, Verdict
from fewcap.selection.reranking import Reranking
from fewcap.sources.images import ImageBatch

Policy = Literal["supported", "guess"]

MEMBERS = "familiarity.members"
UNFAMILIAR = 0.25  # multiplies the confidence, whose parts all assume an image like the collection's


@dataclass(frozen=True, kw_only=True)
class Checker:
    language: Language
    reranking: Reranking
    policy: Policy
    forbidden: Sequence[str] = ()  # words and phrases
    names: Names | None = None
    familiarity: Familiarity | None = None
    written: Mapping[str, str]  # a described image, by the digest of each caption
    transcribe: Callable[[ImageBatch], list[str]] | None = None

    def __call__(self, images: ImageBatch, drafts: Sequence[Draft], embed: EmbedTexts) -> list[Draft]:
        strange, known = self._known(images, [draft.caption for draft in drafts])
        options = [self._options(draft, facts) for draft, facts in zip(drafts, known, strict=True)]
        texts = [some[0] if some else self._last_resort(images, n, known[n]) for n, some in enumerate(options)]
        return [
            Draft(
                text,
                round(draft.confidence * (UNFAMILIAR if odd and self.names else 1), 3),
                tuple(some[1:]),
                odd,
                self.written.get(digest(text)),
                tuple(words),
            )
            for draft, text, some, odd, words in zip(
                drafts, texts, options, strange, self._doubts(images, texts, known, embed), strict=True
            )
        ]

    def doubts(self, images: ImageBatch, texts: Sequence[str], embed: EmbedTexts) -> list[list[str]]:
        """For a caption of each image: its names that have no support, as written, and such objects and attributes."""
        return self._doubts(images, texts, self._known(images, texts)[1], embed)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        names = self.names and self.names.export()
        saved = {"policy": self.policy, "forbidden": self.forbidden, "names": names, "written": self.written}
        return saved, {MEMBERS: self.familiarity.members} if self.familiarity else {}

    @classmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], reranking: Reranking, language: Language
    ) -> "Checker":
        return cls(
            language=language,
            reranking=reranking,
            policy=saved["policy"],
            forbidden=saved["forbidden"],
            names=saved["names"] and Names.restore(saved["names"], language),
            familiarity=Familiarity(tensors[MEMBERS]) if reranking.matcher else None,
            written=saved["written"],
        )

    def _known(self, images: ImageBatch, texts: Sequence[str]) -> tuple[list[bool], list[Known]]:
        """A picture is read only if nothing else supports a name in its text."""
        strange = self.familiarity.unfamiliar(images) if self.familiarity else [False] * len(images)
        known = [
            Known(images.reading.similarity[n].numpy() if self.names and not odd else None, original.context)
            for n, (odd, original) in enumerate(zip(strange, images.originals, strict=True))
        ]
        doubted = [n for n, text in enumerate(texts) if not strange[n] and self._verdict(text, known[n]).unsupported]
        if self.transcribe and doubted:
            some = images.source.batch([images.rows[n] for n in doubted])
            for n, writing in zip(doubted, self.transcribe(some), strict=True):
                known[n] = known[n]._replace(writing=writing)
        return strange, known

    def _verdict(self, text: str, known: Known) -> Verdict:
        return self.names.judge(text, known, self.reranking.fields) if self.names else Verdict([], [])

    def _options(self, draft: Draft, known: Known) -> list[str]:
        """What may be said, best first. A caption that is whole without an edit comes before a forbidden word's gap.

        So it does before a name's, where names are rare: there they are mostly kinds, such as a breed of dog.
        """
        ranks: dict[str, tuple[bool, bool]] = {}
        for text in (draft.caption, *draft.alternatives):
            if edited := self._edited(text, known):
                avoidable = bool(self._banned(text)) or bool(self.names and self.names.rare and edited != text)
                ranks.setdefault(edited, (edited != text and self._is_rough(edited, text, known.record), avoidable))
        return sorted(ranks, key=ranks.__getitem__)

    def _is_rough(self, text: str, whole: str, record: Mapping[str, str]) -> bool:
        """Whether an edit has left a fault, a loose end, next to nothing but the known fields, or one of them twice."""
        keys, values = keys_of(text), list(filter(None, map(keys_of, record.values())))
        said = [key for key in keys if self.language.is_content(key) and key != "one"]
        twice = any(sum(keys[n : n + len(value)] == value for n in range(len(keys))) > 1 for value in values)
        empty = len(said) < 2 or set(said) <= {key for value in values for key in value}
        loose = loose_ends(text, self.language) - loose_ends(whole, self.language)
        return empty or twice or bool(loose) or self.language.flaws(text) > 0

    def _edited(self, text: str, known: Known) -> str:
        """An edit can lay a new name bare, or join a forbidden phrase, so it goes on until none is left."""
        while spans := self._unwanted(text, known):
            if (plainer := without_trimmings(text, spans)) == text:
                plainer = without(text, spans, self.language, self.names.full_stop if self.names else True)
            text = plainer if _size(plainer) < _size(text) else ""
        return text

    def _unwanted(self, text: str, known: Known) -> list[range]:
        names = self._verdict(text, known).unsupported if self.policy == "supported" else []
        return names or self._banned(text)

    def _banned(self, text: str) -> list[range]:
        keys, spans = keys_of(text) if self.forbidden else (), list[range]()
        phrases = sorted(filter(None, map(keys_of, self.forbidden)), key=len, reverse=True)
        for start in range(len(keys)):
            size = next((len(one) for one in phrases if keys[start : start + len(one)] == one), 0)
            if size and not (spans and start < spans[-1].stop):
                spans.append(range(start, start + size))
        return spans

    def _last_resort(self, images: ImageBatch, row: int, known: Known) -> str:
        """Where every candidate was only names: the likeliest thing in the image."""
        if not (matcher := self.reranking.matcher):
            return ""
        names, kinds = matcher.space.names, matcher.image_parser.evidence.kinds
        likeliest = (
            n for n in images.reading.probabilities[row].argsort(descending=True).tolist() if kinds[n] == Kind.OBJECT
        )
        things = (names[n] for n in likeliest if names[n].isalpha() and not (self.names and self.names.holds(names[n])))
        return next((thing.capitalize() for thing in things if not self._banned(thing)), "")

    def _doubts(
        self, images: ImageBatch, texts: Sequence[str], known: Sequence[Known], embed: EmbedTexts
    ) -> list[list[str]]:
        matcher: GraphMatcher | None = self.reranking.matcher
        nodes = unsupported_nodes(matcher, images.reading, texts, embed) if matcher else [[] for _ in texts]
        found = []
        for text, facts, unseen in zip(texts, known, nodes, strict=True):
            words, verdict = words_of(text), self._verdict(text, facts)
            named = (words[n].text for span in verdict.supported + verdict.unsupported for n in span)
            parts = {
                part
                for word in named
                for one in self.language.words(word)
                for part in (one, *self.language.node_names(one))
            }
            names = [text[words[span.start].start : words[span[-1]].end] for span in verdict.unsupported]
            found.append([*names, *(node for node in unseen if node not in parts)])
        return found


def _size(text: str) -> tuple[int, int]:
    """Every edit must lessen it, even one that puts "the" in a name's place."""
    keys = keys_of(text)
    return len(keys) - keys.count("the"), len(keys)


def digest(caption: str) -> str:
    """The same whatever its punctuation and case. A model may be asked to keep no caption, and still knows a copy."""
    return hashlib.sha256(" ".join(keys_of(caption)).encode(errors="replace")).hexdigest()[:16]
