"""Making a row's drafts agree with each other and with people's cells. It works on their texts alone."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import permutations, product
from statistics import fmean

from fewcap.data.authorship.drafts import Draft
from fewcap.languages.english.articles import mend_articles
from fewcap.languages.english.detection import looks_english
from fewcap.model.fields.field import Field, leaf_of
from fewcap.model.fields.mentions import Mentions
from fewcap.model.fields.paired_texts import PairedTexts
from fewcap.model.fields.schema import Row, Schema

USUAL, FEWEST = 0.6, 3  # the share and the count of people's texts that state a choice, if drafts are to
MARGIN = 0.02  # by which an alternative must be more like the row's other texts, to take a draft's place
FROM_THE_ROW = "row"  # the source of a choice that a person's text states
AGREES, OMITS, CONTRADICTS = range(3)


class Agreement:
    def __init__(self, schema: Schema) -> None:
        self._schema, self._paired = schema, cache(partial(PairedTexts, list(schema.rows.values())))
        self._mentions = {field.name: Mentions(field.values) for field in schema.fields if field.kind == "choice"}
        self._stated: dict[tuple[Field, Field], float] = {}  # by text and choice: how often a stated value is right
        self._texts = texts = {
            name: [row[name] for row in schema.rows.values() if name in row] for name in schema.names
        }
        self._written = {name: "\n".join(texts[name]).casefold() for name in texts}
        self._forms = cache(self._forms_of)
        self._english = {name for name in texts if looks_english(texts[name])}
        for text, choice in permutations(schema.fields, 2):
            if choice.kind == "choice" != text.kind:
                rows = (row for row in schema.rows.values() if text.name in row and choice.name in row)
                found = [self._verdict(row[text.name], choice, row[choice.name]) for row in rows]
                if found.count(AGREES) >= max(FEWEST, USUAL * len(found)):
                    self._stated[text, choice] = found.count(AGREES) / (len(found) - found.count(OMITS) + 1)

    def settle(
        self, drafts: Mapping[str, Draft], given: Row, is_rejected: Callable[[str, str], bool] = lambda *_: False
    ) -> dict[str, Draft]:
        """Each draft follows the `given` cells and the drafts before it. `is_rejected` takes a field and a text."""
        cells, settled = dict(given), {}
        for field in (field for field in self._schema.in_order if field.name in drafts):
            follow = self._chosen if field.kind == "choice" else self._worded
            settled[field.name] = draft = follow(field, drafts[field.name], cells, partial(is_rejected, field.name))
            cells |= {field.name: draft.caption} if draft.caption else {}
        return settled

    def _chosen(self, field: Field, draft: Draft, cells: Row, is_rejected: Callable[[str], bool]) -> Draft:
        """A choice is the one that a person's text states."""
        for (text, choice), confidence in self._stated.items():
            if choice is field and self._verdict(cells.get(text.name, ""), field, draft.caption) == CONTRADICTS:
                stated = (field.written([field.values[n]]) for n in self._mentions[field.name].stated(cells[text.name]))
                if not (values := [value for value in stated if value and not is_rejected(value)]):
                    return replace(draft, disagrees=(text.name,))
                value = next((value for value in draft.alternatives if value in values), values[-1])
                others = tuple(one for one in (draft.caption, *draft.alternatives) if one != value)
                return Draft(value, round(confidence, 3), others, draft.unfamiliar, written_by=FROM_THE_ROW)
        return replace(draft, disagrees=())

    def _worded(self, field: Field, draft: Draft, cells: Row, is_rejected: Callable[[str], bool]) -> Draft:
        """A text states the row's choices where people's do, and is otherwise the most like the row's other texts."""
        if not draft.caption:
            return draft
        choices = [choice for text, choice in self._stated if text is field and choice.name in cells]
        offered = (
            self._mended(field, text, choices, cells, is_rejected) for text in (draft.caption, *draft.alternatives)
        )
        verdicts = {text: [self._verdict(text, one, cells[one.name]) for one in choices] for text in offered}
        texts = sorted(verdicts, key=lambda text: sum(verdicts[text]))
        best = self._most_alike(field, [text for text in texts if verdicts[text] == verdicts[texts[0]]], cells)
        return replace(
            draft,
            caption=best,
            alternatives=tuple(text for text in texts if text != best),
            copied_from=draft.copied_from if best == draft.caption else None,
            unsure_words=tuple(
                word for word in draft.unsure_words if best == draft.caption or word.lower() in best.lower()
            ),
            disagrees=tuple(
                one.name for one, found in zip(choices, verdicts[best], strict=True) if found == CONTRADICTS
            ),
        )

    def _mended(
        self, field: Field, text: str, choices: Sequence[Field], cells: Row, is_rejected: Callable[[str], bool]
    ) -> str:
        """With the row's value in the place of another, unless that would break a rule."""
        new = bare = field.rules.without_affixes(text)
        for choice in choices:
            new = self._stating(field, new, choice, cells[choice.name])
        new = mend_articles(new) if new != bare and field.name in self._english else new
        if new == bare or not field.rules.allows(new) or field.is_forbidden(new):
            return text
        new = field.written(field.parts(new)) if field.kind == "tags" else field.rules.with_affixes(new)
        return text if is_rejected(new) else new

    def _stating(self, field: Field, text: str, choice: Field, value: str) -> str:
        """The value replaces another. One right beside it goes too, unless people write the two so, as "Navy Blue"."""
        others, own = self._mentions[choice.name].find(text), Mentions([value]).find(text)
        spans = [others[-1][:2]] if self._verdict(text, choice, value) == CONTRADICTS else []
        for one, other in product(own, others if field.kind == "text" else ()):
            start, end = min(one.start, other.start), max(one.end, other.end)
            is_beside = " " in (text[one.end : other.start], text[other.end : one.start])
            spans += [(start, end)] * (is_beside and text[start:end].casefold() not in self._written[field.name])
        forms = self._forms(field.name, choice.name, value)
        # A captioner copies a known field as its column spells it, which a sentence may not.
        spans += [one[:2] for one in own if one.start and text[one.start : one.end] == leaf_of(value) not in forms]
        for start, end in spans[:1]:
            form = forms[0] if start or text[0].islower() else forms[0][0].upper() + forms[0][1:]
            return text[:start] + form + text[end:]
        return text

    def _forms_of(self, field: str, choice: str, value: str) -> list[str]:
        """How people's texts spell the value after their first word, with the usual way first."""
        texts, mentions, wanted = self._texts[field], self._mentions[choice], Mentions([value])
        if own := Counter(text[one.start : one.end] for text in texts for one in wanted.find(text) if one.start):
            return [form for form, _ in own.most_common()]
        are_lower = [text[one.start].islower() for text in texts for one in mentions.find(text) if one.start]
        return [leaf_of(value).lower() if 2 * sum(are_lower) > len(are_lower) else leaf_of(value)]

    def _most_alike(self, field: Field, texts: Sequence[str], cells: Row) -> str:
        others = [one.name for one in self._schema.fields if one.kind == "text" and one.name in cells]
        if field.kind != "text" or len(texts) < 2 or not others:
            return texts[0]
        alike = {
            text: fmean(self._paired(field.name, name).cosine(text, cells[name]) for name in others) for text in texts
        }
        best = max(texts, key=alike.__getitem__)
        return best if alike[best] > alike[texts[0]] + MARGIN else texts[0]

    def _verdict(self, text: str, choice: Field, value: str) -> int:
        """A person may have typed a value since training, which is looked for by itself."""
        stated = self._mentions[choice.name].stated(text)
        own = choice.numbers(value)
        return (
            AGREES if (own[0] in stated if own else Mentions([value]).find(text)) else CONTRADICTS if stated else OMITS
        )
