// The fields of the image that is being captioned, and the other captions that can take their place.
import { marked } from "./badges.js";
import { $, fill, make } from "./dom.js";
import { forget, keep, recall } from "./unsaved.js";

const spares = new Map(); // by id: typed texts that were passed over when something else was saved
let card;
// `basis` is the draft that the text began as, `aside` has typed texts that a choice replaced, and `stamp` is the card's when work began.
export let work;
let turning = false; // whether the last key chose a caption

export const fields = () => [...$("fields").querySelectorAll("textarea")];
const isModels = () => ["draft", "accepted"].includes(card.source);
const isChanged = () => work.typed && work.texts.join("\n") !== card.texts.join("\n");
export const isUnsaved = () => isChanged() || work.aside.length > 0;

export function begin(shown) {
  card = shown;
  const texts = card.texts.length ? [...card.texts] : [""];
  work = recall(card.id);
  if (work && !isUnsaved()) forget(card.id, work); // another tab has saved it
  if (!work || !isUnsaved()) work = { texts, basis: isModels() ? texts[0] : null, typed: false, aside: [], stamp: card.stamp };
  turning = false;
  fill("fields", work.texts.map(field));
  update();
}

export function discard() {
  forget(card.id, work);
  begin(card);
}

// Once it is saved, or given up for what another tab saved.
export function finish(saved) {
  const typed = [...work.aside, ...(isChanged() ? work.texts.map((text) => ({ text, basis: work.basis })) : [])];
  spares.set(card.id, [...(spares.get(card.id) ?? []), ...typed].filter(({ text }) => text.trim() && !saved.texts.includes(text.trim())));
  forget(card.id, work);
  begin(Object.assign(card, saved));
}

export function focus() {
  const [first] = fields();
  first.focus();
  first.setSelectionRange(first.value.length, first.value.length);
}

function field(text, place) {
  const label = work.texts.length > 1 ? `Caption ${place + 1}` : "Caption";
  const area = make("textarea", { value: text, dir: "auto", ariaLabel: label, placeholder: "Describe this image" });
  if (!place) area.id = "caption";
  area.setAttribute("aria-describedby", "name facts doubts");
  let replacesAll = false;
  area.addEventListener("beforeinput", () => (replacesAll = area.selectionEnd - area.selectionStart === area.value.length));
  area.onpointerdown = area.onkeyup = (event) => {
    turning &&= ["ArrowUp", "ArrowDown"].includes(event.key);
  };
  area.oninput = (event) => {
    if (event.inputType === "historyUndo" && isModels() && area.value === card.texts[0]) work.basis = area.value;
    else if (replacesAll || !area.value) work.basis = null; // what follows is the person's own, whatever a draft says
    work.texts[place] = area.value;
    work.typed = true;
    turning = false;
    remember();
    update();
  };
  return make("div", { className: "field" }, make("div", { ariaHidden: "true" }), area);
}

const remember = () => (isUnsaved() ? keep(card.id, work) : forget(card.id, work));

function choices() {
  if (work.texts.length > 1) return [];
  const all = [
    ...[...work.aside, ...(spares.get(card.id) ?? [])].map((typed) => ({ ...typed, label: "You typed" })),
    ...(card.source === "draft" ? [] : card.texts.map((text) => ({ text, basis: isModels() ? text : null, label: card.saved ? "Saved" : "In your file" }))),
    ...card.own.map((text) => ({ text, basis: null, label: "In your file" })),
    ...card.drafts.map((text) => ({ text, basis: text })),
  ];
  return all.filter(({ text }, place) => all.findIndex((other) => other.text === text) === place);
}

function setAside() {
  const [text] = work.texts;
  if (work.typed && text.trim() && !choices().some((choice) => choice.text === text)) work.aside.unshift({ text, basis: work.basis });
}

function choose({ text, basis }) {
  setAside();
  Object.assign(work, { texts: [text], basis, typed: false });
  fields()[0].value = text;
  remember();
  update();
  focus();
}

// Up and Down belong to the caret wherever there is a line to move to. Says whether the key chose a caption.
export function turn(by) {
  const [area] = fields();
  if (!card.drafts.length || !choices().length) return false;
  const lines = new Set([...area.previousSibling.firstChild.getClientRects()].map((box) => Math.round(box.top)));
  const atEdge = area.selectionStart === (by < 0 ? 0 : area.value.length);
  if (lines.size > 1 && !turning && (work.typed || !atEdge)) return false;
  setAside();
  const all = choices();
  choose(all.at((Math.max(all.findIndex(({ text }) => text === work.texts[0]), by < 0 ? 0 : -1) + by) % all.length));
  return (turning = true);
}

function update() {
  const doubted = work.basis === null ? [] : card.unsure;
  for (const area of fields()) area.previousSibling.replaceChildren(make("span", {}, marked(area.value, doubted), "\u200b"));
  const others = choices();
  const row = (choice) =>
    make("button", { dir: "auto", ariaPressed: String(choice.text === work.texts[0]), onclick: () => fields()[0].readOnly || choose(choice) },
      make("span", {}, choice.text), choice.label && make("span", { className: "quiet" }, choice.label));
  fill("drafts", others.some(({ text }) => text !== work.texts[0]) && others.map((choice) => make("li", {}, row(choice))));
  $("arrows").hidden = card.drafts.length < 2 || !others.length;
  $("unsaved").hidden = !isUnsaved();
  $("save-label").textContent = work.basis !== null && work.basis === work.texts[0] ? "Accept" : "Save";
}
