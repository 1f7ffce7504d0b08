// What helps with typing: a count against the limits, a choice's list, and completions for a tag.
import { $, fill, make } from "./dom.js";
import { state } from "./state.js";

const MOST_TAGS = 12;
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}\\p{sc=Tibetan}";
const LETTER = `(?:(?![${UNSPACED}])[\\p{L}\\p{N}]\\p{M}*)`;
const WORD = new RegExp(`${LETTER}+(?:(?:[-_/.&]|(?<=\\d)[,:](?=\\d))${LETTER}+)*|(?=[\\p{L}\\p{N}])[${UNSPACED}]`, "gu");
const folded = (text) => text.trim().toLowerCase();

function showLength(text) {
  const { max_characters, max_words } = state.rules;
  const counts = [[[...text].length, max_characters, "characters"], [text.match(WORD)?.length ?? 0, max_words, "words"]];
  fill("length", counts.map(([count, most, unit]) =>
    most > 0 && make("span", { className: count > most ? "over" : "" }, `${count} of ${most} ${unit}${count > most ? `, ${count - most} too many` : ""}. `)));
}

// Each has a value, and the whole text once it is chosen. Those that start with what was typed come first.
function offers(text, isTyped) {
  const { kind, values, separator } = state.field ?? { kind: "text" };
  if (kind === "text") return [];
  const parts = kind === "tags" ? text.split(separator.replaceAll(" ", "") || " ") : [text];
  const last = parts.pop().trimStart();
  const [start, typed, taken] = [text.slice(0, text.length - last.length), folded(last), parts.map(folded)];
  const isWhole = values.some((value) => folded(value) === typed);
  if (kind === "choice" && (!isTyped || isWhole)) return values.map((value) => ({ value, text: value }));
  if (kind === "tags" && !(isTyped && typed)) return [];
  const found = values.filter((value) => folded(value).includes(typed) && !taken.includes(folded(value)) && folded(value) !== typed);
  found.sort((a, b) => folded(b).startsWith(typed) - folded(a).startsWith(typed));
  const before = start.endsWith(separator.trim()) && separator.trim() ? start.slice(0, -separator.trim().length) + separator : start;
  return found.slice(0, kind === "tags" ? MOST_TAGS : undefined).map((value) => ({ value, text: before + value, completes: !isWhole }));
}

// `put` gives the field a new text. Tab takes the first completion.
export function showHelp(area, isTyped, put) {
  showLength(area.value.trim());
  const found = offers(area.value, isTyped);
  const button = ({ value, text, completes }, place) =>
    make("button", { dir: "auto", ariaPressed: String(folded(text) === folded(area.value)), onclick: () => put(text) }, value, completes && !place && [" ", make("kbd", {}, "Tab")]);
  fill("values", found.map(button));
  area.onkeydown = (event) => {
    if (event.key !== "Tab" || event.shiftKey || !found[0]?.completes || !area.value.trim()) return;
    event.preventDefault();
    put(found[0].text);
  };
}
