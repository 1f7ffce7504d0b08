// How an image's source, confidence, flags and known fields are shown.
import { make } from "./dom.js";
import { state } from "./state.js";

export const SOURCES = { none: "No caption", draft: "Draft", accepted: "Accepted", written: "Written", corrected: "Corrected", own: "From your file" };
const FLAGS = { unsure: "Words in doubt", copied: "Copied", unfamiliar: "Unfamiliar", unanswered: "No answer from the large model", wrong: "Marked wrong",
  disagrees: "Disagrees with its row", provisional: "Provisional" };

// No chance is shown as certain, since it rests on a sample.
const confidence = (value) =>
  state.calibrated
    ? [`${Math.min(Math.max(Math.round(100 * value), 1), 99)}% chance right`, "Going by your marks and corrections"]
    : [`Confidence ${value.toFixed(2)}`, "It ranks the drafts. After ten marks in the audit, it becomes the chance that a draft is right"];

export function badges(card, unsaved) {
  const badge = (className, text, title = "") => make("span", { className, title }, text, " ");
  return [
    badge(card.source, SOURCES[card.source]),
    card.confidence !== null && badge("", ...confidence(card.confidence)),
    card.suggested && card.source === "none" && badge("", "Suggested"),
    ...card.flags.map((flag) => badge("flag", FLAGS[flag])),
    unsaved && badge("flag", "Not saved"),
  ];
}

export const knownFields = (context) =>
  context.flatMap(([name, value]) => [make("dt", { dir: "auto" }, name), make("dd", {}, make("bdi", {}, value))]);

// The text in pieces, with these words marked. They are base forms, so "pack" marks "packing" too.
export function marked(text, words) {
  if (!words.length) return [text];
  const escaped = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const stem = (word) => escaped(word).replace(/(?<=[a-z]{2})[a-z]$/, (last) => ({ e: "e?", y: "[yi]" })[last] ?? `${last}+`);
  const forms = (word) => `${escaped(word)}|${stem(word)}(?:e?s|ed|ing)`;
  const any = words.toSorted((a, b) => b.length - a.length).map(forms).join("|");
  const letter = "[\\p{sc=Latin}\\p{sc=Cyrillic}\\p{sc=Greek}\\p{N}]";
  const pieces = text.split(new RegExp(`(?<!${letter})(${any})(?!${letter})`, "iu"));
  return pieces.map((piece, place) => (place % 2 ? make("mark", {}, piece) : piece));
}
