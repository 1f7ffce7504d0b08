"""Finding the captions in a model's reply, and rejecting whatever is not a caption."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from fewcap.data.authorship.present import wording
from fewcap.sources.endpoint.failures import NO_REQUESTS_LEFT
from fewcap.sources.endpoint.prompts import Style

MOST_CAPTIONS = 3
LONGEST = 2000  # characters

REFUSED = "the model declined to caption it"
EMPTY = "the model's answer was empty"
CUT = "the model's answer was cut short"
NO_CAPTION = "the model's answer was not a caption"

_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_THOUGHT_END = re.compile(rf"</{_THOUGHT}>|\[/think\]|◁/think▷|<channel\|>", re.I)
_THOUGHT_START = re.compile(rf"<{_THOUGHT}>|\[think\]|◁think▷|<\|channel>", re.I)
_WRAPPER = re.compile(r"```\w*|</?(?:answer|caption)>|<\|(?:begin|end)_of_box\|>|<end_of_utterance>|\*\*", re.I)
_BULLET = re.compile(r"(?:[-*•>]|\d[.)])\s+")
_LABEL = re.compile(
    r"(?:#+ *)?(?:(?:final|best|main|suggested|image) )?"
    r"(caption|answer|alternative|option|writing)s?(?: caption)?(?: \d)? ?[:\uff1a]\s*(.*)",
    re.I,
)
_RUN_ON = re.compile(r" (?=(?:Alternative(?: \d)?|Writing): )")
_NOTHING = re.compile(r"\W*(?:none|null|n/a|no (?:\w+ )?(?:text|writing)\b.*)?\W*", re.I)
_QUOTED = re.compile(r'"([^"]*)"\.?|“([^“”]*)”|„([^„“]*)“|«([^«»]*)»|\'([^\']*)\'|`([^`]*)`|\*([^*]*)\*|_([^_]*)_')
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|okay|ok|absolutely|gerne?|claro|bien sûr)[,.!]\s*(?:i can help[^.!]*[.!]\s*)?)?"
    r"(?:(?:here(?: is|'s| are| you go)|hier ist|voici|aquí (?:está|tienes)|(?:the|a|my) (?:\w+ )?caption\b)"
    r"[^:\"]{0,100}:\s*|(?:the|a|my) (?:\w+ )?caption\b[^:\"]{0,50} (?:is|be) (?=\"))?",
    re.I,
)
_SIGN_OFF = re.compile(r"\s*\b(?:let me know|i hope (?:this|that)|hope (?:this|that) helps|would you like)\b.*", re.I)
_REFUSAL = re.compile(
    r"^\W*declined\W*$|^declined[.:,]|^(?:sorry|unfortunately|apologies|my apologies)[, ]"
    r"|\bas an? (?:ai|language model)\b"
    r"|\bi(?:'m| am) (?:\w+ )?(?:sorry|afraid|unable|not able|not allowed|not going|not comfortable)\b"
    r"|\bi (?:can't|cannot|can not|won't|will not|couldn't|could not|apologi[sz]e|must decline|refuse)\b"
    r"|\bi (?:don't|do not) (?:see|have|know|feel)\b|^(?:unable to|cannot|can't) |^please (?:provide|upload|share)\b"
    r"|^(?:there is )?no (?:image|picture) (?:was |is )?(?:provided|attached)"
    r"|\b(?:against|violates?) (?:\S+ ){0,3}(?:polic(?:y|ies)|guidelines)\b"
    r"|\btut mir leid\b|\bich kann\b.*\b(?:nicht|keine?n?)\b|\bkann ich\b.*\b(?:nicht|keine?n?)\b"
    r"|^(?:je suis )?désolée?\b|\bje ne (?:peux|suis) pas\b|\blo siento\b|\bno puedo\b|\bmi dispiace\b"
    r"|\bn(?:on|ão) posso\b|^desculpe\b|\bsinto muito\b|\bhet spijt me\b|\bik kan\b.*\b(?:niet|geen)\b"
    r"|\bnie mogę\b|^извините|не могу|抱歉|对不起|我无法|我不能|申し訳|できません|죄송",
    re.I,
)
_REASONING = re.compile(
    r"^(?:hmm+|alright|wait|so)[,.]|\b(?:let me|let's) (?:think|see|look|analy[sz]e|start|describe|write)\b"
    r"|\bthe user (?:wants|asks|asked|is asking|has)\b"
    r"|(?:^|[.,!] )(?:so |now )?i(?: need to| should|'ll| will) "
    r"|^(?:thinking|thought|reasoning|analysis)(?: process)?:|\b(?:the|a|example) captions? (?:should|must|for this)\b",
    re.I,
)
_DEBRIS = re.compile(
    r"[{}`\ufffd]|</?\w[^<>]*>|<\||^[#|]|^\[\s*\"|^\"\w+\"\s*:|\]\(|:$|\b(?:caption|alternative):", re.I
)
_QUOTATION = re.compile(r'(?<=\s)(?:"[^"]*"|“[^”]*”|„[^“]*“|«[^»]*»|\'.*?\'(?!\w))')


@dataclass(frozen=True)
class Answer:
    captions: tuple[str, ...]  # best first, and none if it failed
    writing: str = ""  # the text that the model read in the picture
    failure: str = ""

    @property
    def has_failed(self) -> bool:
        """Whether the model was asked and gave no caption."""
        return self.failure not in ("", NO_REQUESTS_LEFT)


NOT_ASKED = Answer((), failure=NO_REQUESTS_LEFT)  # for an image that got no request, or that a file of answers lacks


def failed(reason: str) -> Answer:
    return Answer((), failure=reason)


def parse(reply: str, style: Style = Style()) -> Answer:  # noqa: B008
    """Read labelled lines, as the prompt asks for, or else JSON, a list or a bare caption."""
    text = _THOUGHT_END.split(reply)[-1]
    if _THOUGHT_START.search(text):
        return failed(CUT)
    text = _WRAPPER.sub("", text).strip()
    if not text:
        return failed(EMPTY)
    if style.form:
        return _record(text)
    found, writing = _from_json(text) or _from_lines(text)
    captions = [_cleaned(caption) for caption in found]
    if not captions:
        return failed(_fault(text) or NO_CAPTION)
    # An alternative never stands in for a bad first caption, since it may be the rest of a refusal.
    if fault := _fault(captions[0]) or NO_CAPTION * style.is_echo(captions[0]):
        return failed(fault)
    sound = dict.fromkeys(caption for caption in captions if not (_fault(caption) or style.is_echo(caption)))
    return Answer(tuple(sound)[:MOST_CAPTIONS], "" if _NOTHING.fullmatch(writing) else _unquoted(writing))


def _record(text: str) -> Answer:
    """The reply's JSON object, as its one caption. `value_of` checks what it holds."""
    with suppress(ValueError, RecursionError):
        return Answer((json.dumps(json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]),))
    return failed(_fault(text) or NO_CAPTION)


def value_of(record: Answer, key: str, style: Style, separator: str = " ") -> Answer:
    """One field's part of the answer to a request for a record. `separator` joins the items of a list."""
    if not record.captions:
        return record
    values = {wording(name): value for name, value in json.loads(record.captions[0]).items()}
    parts = value if isinstance(value := values.get(wording(key)), list) else [value]
    text = separator.join(str(part).strip() for part in parts if type(part) in (str, int, float))
    own_words = re.sub(r"</?\w[^<>]*>|^#", " ", text)  # a record's values may be HTML or hashtags, as the examples' are
    if fault := _fault(own_words.strip()) or NO_CAPTION * style.is_echo(text):
        return failed(fault)
    writing = values.get("legibletext")
    return Answer((text,), writing if isinstance(writing, str) else "")


def _from_json(text: str) -> tuple[list[str], str] | None:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(data, dict | list):
        return None
    named = {name.lower(): value for name, value in data.items()} if isinstance(data, dict) else {"caption": data}

    def strings(*names: str) -> list[str]:
        values = [named.get(name) for name in names]
        items = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return [item for item in items if isinstance(item, str)]

    return strings("caption", "captions", "alternative", "alternatives"), " ".join(strings("writing"))


def _from_lines(text: str) -> tuple[list[str], str]:
    labelled: dict[str, list[str]] = {"caption": [], "alternative": [], "writing": [], "": []}
    label, all_listed = "", True
    for line in filter(None, map(str.strip, _RUN_ON.sub("\n", text).splitlines())):
        if bullet := _BULLET.match(line):
            line = line[bullet.end() :]
        if match := _LABEL.fullmatch(line):
            if re.match("final", line, re.I):  # It replaces the drafts that the model wrote on its way.
                labelled["caption"].clear()
            label, line = match[1].lower(), match[2]
            label = {"answer": "caption", "option": "alternative"}.get(label, label)
        elif line.endswith(":") or line.startswith("#") or not _cleaned(line):
            continue
        if line:
            labelled[label].append(line)
            all_listed &= bool(label or bullet)
            if label != "writing" and (match or not bullet):  # Only the writing and a list run over several lines.
                label = ""
    # Where there are several unlabelled paragraphs, nothing tells the caption from the talk around it.
    unlabelled = labelled[""] if all_listed or len(labelled[""]) == 1 else []
    return (labelled["caption"] or unlabelled) + labelled["alternative"], " ".join(labelled["writing"])


def _cleaned(caption: str) -> str:
    caption = _PREAMBLE.sub("", " ".join(caption.split()), count=1)
    if (sign_off := _SIGN_OFF.search(caption)) and caption[: sign_off.start()][-1:] in '.!"':
        caption = caption[: sign_off.start()]
    return _unquoted(caption)


def _unquoted(text: str) -> str:
    match = _QUOTED.fullmatch(text)
    return "".join(filter(None, match.groups())).strip() if match else text


def _fault(caption: str) -> str:
    """Why this is no caption, or nothing if it is one."""
    if len(caption) > LONGEST:
        return NO_CAPTION
    own_words = _QUOTATION.sub("", caption).replace("\u2019", "'")  # A sign in the picture may well say "I'm sorry".
    if _REFUSAL.search(own_words):
        return REFUSED
    return (
        NO_CAPTION if _NOTHING.fullmatch(caption) or _REASONING.search(own_words) or _DEBRIS.search(own_words) else ""
    )
