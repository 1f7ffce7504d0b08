"""Taking out of each candidate what it may not state, and finding what a person should look at."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from fewcap.graphs.comparison import unsupported_nodes
from fewcap.graphs.nodes import EmbedTexts
from fewcap.languages.generic import Language
from fewcap.languages.graph import Kind
from fewcap.languages.names.phrases import SOMEONE, STAND_INS
from fewcap.languages.names.removing import loose_ends, without, without_brackets_after
from fewcap.languages.names.words import find_run, keys_of, parts_of, words_of
from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.selection.checks.familiarity import Familiarity
from fewcap.selection.checks.names import Known, Names, Verdict
from fewcap.selection.checks.rules import Rules
from fewcap.selection.checks.slots import Slot, swapped
from fewcap.selection.reranking import Reranking
from fewcap.selection.selector import EDITS
from fewcap.sources.examples import FORMULAS
from fewcap.sources.images import ImageBatch

Policy = Literal["supported", "guess"]

PARTICULAR = 8  # words
MEMBERS = "familiarity.members"
# What an edit costs a candidate. Each is above all that the usual signals add up to, so a whole caption comes first.
AVOIDABLE, ROUGH, EMPTIED = 50.0, 100.0, 1000.0


@dataclass(frozen=True, kw_only=True)
class Checker:
    language: Language
    reranking: Reranking
    policy: Policy
    forbidden: Sequence[str] = ()  # words and phrases
    names: Names | None = None
    familiarity: Familiarity | None = None
    written: Mapping[str, str]  # a described image, by the digest of each caption
    slots: Mapping[str, Slot] = field(default_factory=dict)  # by column
    rules: Rules = field(default_factory=Rules)
    # For a large model's answers. A title may keep unusual words after its maker, flagged, as "Slim Fit".
    is_for_answers: bool = False

    def known(self, images: ImageBatch) -> list[Known]:
        """What could support a name in each image, before any picture is read."""
        strange = self.familiarity.unfamiliar(images) if self.familiarity else [False] * len(images)
        return [
            Known(images.reading.similarity[n].numpy() if self.names and not odd else None, original.context, "", odd)
            for n, (odd, original) in enumerate(zip(strange, images.originals, strict=True))
        ]

    def lacks_support(self, text: str, known: Known) -> bool:
        """Whether writing in the picture could help it. An unfamiliar image is not read."""
        return not known.is_unfamiliar and any(self._verdict(text, known)[1:])

    def edit(self, images: ImageBatch, candidates: Candidates, known: Sequence[Known]) -> Candidates:
        """Without unsupported names, forbidden words and the rules' affixes, and with the cost of each edit."""
        texts, costs = [], []
        for row, (group, facts) in enumerate(zip(chunks(candidates.texts, candidates.width), known, strict=True)):
            edits = {text: self._edit(text, facts) for text in dict.fromkeys(group)}
            last_resort = "" if all(text for text, _ in edits.values()) else self._last_resort(images, row)
            texts += [edits[text][0] or last_resort for text in group]
            costs.append([edits[text][1] for text in group])
        return replace(candidates, texts=texts, costs={EDITS: torch.tensor(costs)})

    def allowed(self, texts: Sequence[str], known: Known) -> list[str]:
        """One image's candidates as they may be said, with the least damaged first."""
        edits = sorted((self._edit(text, known) for text in texts), key=lambda edit: edit[1])
        return list(dict.fromkeys(self.rules.with_affixes(text) for text, _ in edits if text))

    def fits(self, text: str, known: Known) -> bool:
        """Whether anything is left of it that may be said, within the length limits."""
        return bool(self._edit(text, known)[0])

    def has_forbidden(self, text: str) -> bool:
        return bool(self._banned(text))

    def copied_from(self, text: str) -> str | None:
        """The described image that has this caption."""
        return self.written.get(digest(text))

    def suspect_copy(self, text: str) -> str | None:
        """`copied_from`, for a long caption of one particular image. A formula or a label is rightly a repeat."""
        retrieval = self.reranking.retrieval
        is_usual = (retrieval and retrieval.trust >= FORMULAS) or len(keys_of(text)) < PARTICULAR
        return None if is_usual else self.copied_from(text)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        names = self.names and self.names.export()
        saved: dict[str, Any] = {
            "policy": self.policy,
            "forbidden": self.forbidden,
            "names": names,
            "written": self.written,
            "rules": asdict(self.rules),
        }
        saved["slots"] = {column: asdict(slot) for column, slot in self.slots.items()}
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
            rules=Rules(**saved["rules"]),
            slots={column: Slot(**slot) for column, slot in saved["slots"].items()},
        )

    def _verdict(self, text: str, known: Known) -> Verdict:
        return self.names.judge(text, known, self.reranking.fields) if self.names else Verdict([], [], [])

    def _edit(self, text: str, known: Known) -> tuple[str, float]:
        """With what may not be said taken out, and then with the known fields that captions usually state put in."""
        slots = [(self.slots[name], name, value) for name, value in known.record.items() if name in self.slots]
        slots, fields = [one for one in slots if not self._banned(one[2])], self.reranking.fields
        for slot, name, value in slots:
            if fields and (self.policy == "guess" or slot == Slot()):
                text = swapped(text, value, fields.values.get(name, ()))
        text, cost = self._cut(self.rules.without_affixes(text), known)
        for slot, _, value in slots:
            text = slot.filled(text, value)
        return (text, cost) if self.rules.allows(text) else ("", EMPTIED)

    def _cut(self, text: str, known: Known) -> tuple[str, float]:
        """A caption that is whole without an edit comes before one with a gap where a forbidden word was.

        It also comes before one that lost a name, where names are rare. There they are mostly kinds, such as breeds.
        """
        if not (edited := self._edited(text, known)):
            return "", EMPTIED
        if edited == text:
            is_doubted = (
                self.policy == "supported" and self.names and self.names.rare and self._verdict(text, known).unclear
            )
            return text, AVOIDABLE * bool(is_doubted)
        is_avoidable = bool(self._banned(text)) or bool(self.names and self.names.rare)
        return edited, ROUGH * self._is_rough(edited, text, known.record) + AVOIDABLE * is_avoidable

    def _is_rough(self, text: str, whole: str, record: Mapping[str, str]) -> bool:
        """Whether an edit left a fault, a loose end, a stand-in, little but the known fields, or one of them twice."""
        keys, values = keys_of(text), list(filter(None, map(keys_of, record.values())))
        said = [key for key in keys if self.language.is_content(key) and key != "one"]
        twice = any(sum(keys[n : n + len(value)] == value for n in range(len(keys))) > 1 for value in values)
        empty = len(said) < 2 or set(said) <= {key for value in values for key in value}
        loose = loose_ends(text, self.language) - loose_ends(whole, self.language)
        is_vague = not STAND_INS.isdisjoint(set(keys[keys[:1] == (SOMEONE,) :]) - set(keys_of(whole)))
        return empty or twice or is_vague or bool(loose) or self.language.flaws(text) > 0

    def _edited(self, text: str, known: Known) -> str:
        """An edit can lay a new name bare, or join a forbidden phrase, so it goes on until none is left."""
        while spans := self._unwanted(text, known):
            if (plainer := without_brackets_after(text, spans)) == text:
                plainer = without(text, spans, self.language, self.names.full_stop if self.names else True)
            text = plainer if _size(plainer) < _size(text) else ""
        return text

    def _unwanted(self, text: str, known: Known) -> list[range]:
        names = self._verdict(text, known).unsupported if self.policy == "supported" else []
        if self.is_for_answers and self.names and self.names.finder.habit == "makers":
            words = words_of(text)
            names = [span for span in names if span.start == 0 or any(words[n].is_code for n in span)]
        return names or self._banned(text)

    def _banned(self, text: str) -> list[range]:
        keys, spans = keys_of(text) if self.forbidden else (), list[range]()
        phrases = sorted(filter(None, map(keys_of, self.forbidden)), key=len, reverse=True)
        for start in range(len(keys)):
            size = next((len(one) for one in phrases if keys[start : start + len(one)] == one), 0)
            size = size or any(find_run(one, parts_of(keys[start])) is not None for one in phrases)  # as in "dark-red"
            if size and not (spans and start < spans[-1].stop):
                spans.append(range(start, start + size))
        return spans

    def _last_resort(self, images: ImageBatch, row: int) -> str:
        """For a candidate that was only names, or too long: the likeliest thing in the image."""
        if not (matcher := self.reranking.matcher):
            return ""
        names, kinds = matcher.space.names, matcher.image_parser.evidence.kinds
        likeliest = (
            n for n in images.reading.probabilities[row].argsort(descending=True).tolist() if kinds[n] == Kind.OBJECT
        )
        things = (names[n] for n in likeliest if names[n].isalpha() and not (self.names and self.names.holds(names[n])))
        return next((one.capitalize() for one in things if self.rules.allows(one) and not self._banned(one)), "")

    def doubted_names(self, text: str, known: Known) -> list[str]:
        """Its names that have no support, as written."""
        words, verdict = words_of(text), self._verdict(text, known)
        doubted = verdict.unsupported + verdict.unclear
        return [text[words[span.start].start : words[span[-1]].end] for span in doubted]

    def unseen(self, image: ImageBatch, text: str, known: Known, embed: EmbedTexts) -> list[str]:
        """Its objects and attributes that fewcap does not see in the one image. Too many are true for a flag."""
        if not ((matcher := self.reranking.matcher) and self.familiarity):
            return []
        seen = image.reading, image.summaries()[0, 0], self.familiarity.members.float()
        nodes = unsupported_nodes(matcher, *seen, text, embed)
        words, verdict = words_of(text), self._verdict(text, known)
        named = [words[n].text for span in verdict.supported + verdict.unsupported + verdict.unclear for n in span]
        named += [*known.record.values(), self.rules.prefix, self.rules.suffix]
        parts = {
            part
            for word in named
            for one in self.language.words(word)
            for part in (one, *self.language.node_names(one))
        }
        return [node for node in nodes if node not in parts]


def _size(text: str) -> tuple[int, int]:
    """Every edit must lessen it, even one that puts another word in a name's place."""
    keys = keys_of(text)
    return sum(key not in STAND_INS for key in keys) - keys.count("the"), len(keys)


def digest(caption: str) -> str:
    """The same whatever its punctuation and case. A model may be asked to keep no caption, and still knows a copy."""
    return hashlib.sha256(" ".join(keys_of(caption)).encode(errors="replace")).hexdigest()[:16]
