// The fields of the image that is being captioned, and the other captions that can take their place.
import { marked } from "./badges.js";
import { $, fill, make } from "./dom.js";
import { state } from "./state.js";
import { showHelp } from "./typing.js";
import { forget, keep, recall } from "./unsaved.js";

const spares = new Map(); // by id: typed texts that were passed over when something else was saved
let card;
// `basis` is the draft that the text began as, `aside` has typed texts that a choice replaced, and `stamp` is the card's when work began.
export let work;
let turning = false; // whether the last key chose a caption
let steps = []; // each choice or discard for this image, with the work before it and the text after it
let isStepped = false; // whether there has been one, though it may have been taken back
let active = 0; // the place of the field that last had the focus

export const fields = () => [...$("fields").querySelectorAll("textarea")];
const written = () => work.texts.join("\n");
const isModels = () => ["draft", "accepted"].includes(card.source);
const isChanged = () => work.typed && written() !== card.texts.join("\n") && written() !== work.basis;
const isWithdrawn = () => written() === work.basis && ![...card.texts, ...card.drafts].includes(work.basis);
export const isUnsaved = () => isChanged() || work.aside.length > 0;

function untouched() {
  const texts = card.texts.length ? [...card.texts] : [""];
  return { name: card.name, texts, basis: isModels() ? texts[0] : null, typed: false, aside: [], stamp: card.stamp };
}

function load(wanted) {
  [work, turning] = [wanted, false];
  if (isWithdrawn()) work = { ...untouched(), aside: work.aside }; // Enter must not accept a draft that was rejected meanwhile
  fill("fields", work.texts.map(field));
  update();
}

export function begin(shown) {
  [card, steps, isStepped] = [shown, [], false];
  work = recall(card.id);
  if (work && !isUnsaved()) forget(card.id); // another tab has saved it
  load(work && isUnsaved() ? work : untouched());
}

// The card has gained or lost its draft. A new one only joins the choices, since the person may be about to type.
export function renew() {
  work.stamp = card.stamp;
  if (!isWithdrawn()) return update();
  const hadFocus = fields().includes(document.activeElement);
  load(work);
  if (hadFocus) focus();
}

// The browser's own undo knows only of typing, so other changes to the fields are recorded here.
function undoable(change) {
  const before = structuredClone(work);
  change();
  steps.push({ before, after: written() });
  isStepped = true;
  remember();
  focus();
}

export const discard = () => undoable(() => load(untouched()));

// Ctrl+Z belongs to the fields once anything has been done in them, so one press too many takes back no saved caption. Says whether that is so.
export function undo(event) {
  if (!work.typed && !isStepped && !isUnsaved()) return false;
  if (steps.at(-1)?.after === written() && !fields()[0].readOnly) {
    event.preventDefault();
    load(steps.pop().before);
    remember();
    focus();
  } else if (!work.typed) event.preventDefault();
  return true;
}

// Once it is saved, or given up for what another tab saved.
export function finish(saved) {
  const typed = [...work.aside, ...(isChanged() ? work.texts.map((text) => ({ text, basis: work.basis })) : [])];
  spares.set(card.id, [...(spares.get(card.id) ?? []), ...typed].filter(({ text }) => text.trim() && !saved.texts.includes(text.trim())));
  forget(card.id);
  begin(Object.assign(card, { rejected: null }, saved));
}

export function focus() {
  const [first] = fields();
  first.focus();
  first.setSelectionRange(first.value.length, first.value.length);
}

// With the caret where it was left.
export const resume = (options) => fields()[active]?.focus(options);

function field(text, place) {
  const name = state.field?.name ?? "Caption";
  const label = work.texts.length > 1 ? `${name} ${place + 1}` : name;
  const area = make("textarea", { value: text, dir: "auto", ariaLabel: label, placeholder: state.field?.name ?? "Describe this image" });
  if (!place) area.id = "caption";
  area.setAttribute("aria-describedby", "name facts length doubts");
  area.onfocus = () => (active = place);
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

const remember = () => (isUnsaved() ? keep(card.id, work) : forget(card.id));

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
  update();
}

// Up and Down belong to the caret wherever there is a line to move to. Says whether the key chose a caption.
export function turn(by) {
  const [area] = fields();
  if (!card.drafts.length || !choices().length) return false;
  const lines = new Set([...area.previousSibling.firstChild.getClientRects()].map((box) => Math.round(box.top)));
  const atEdge = area.selectionStart === (by < 0 ? 0 : area.value.length);
  if (lines.size > 1 && !turning && (work.typed || !atEdge)) return false;
  undoable(() => {
    setAside();
    const all = choices();
    choose(all.at((Math.max(all.findIndex(({ text }) => text === work.texts[0]), by < 0 ? 0 : -1) + by) % all.length));
  });
  return (turning = true);
}

// A value from the list is the person's own choice, as if it were typed.
function put(text) {
  const place = fields()[active] ? active : 0;
  if (fields()[place].readOnly) return;
  undoable(() => {
    fields()[place].value = work.texts[place] = text;
    work.typed = true;
    update();
  });
}

function update() {
  const doubted = work.basis === null ? [] : card.unsure;
  for (const area of fields()) area.previousSibling.replaceChildren(make("span", {}, marked(area.value, doubted), "\u200b"));
  const others = choices();
  showHelp(fields()[active] ?? fields()[0], work.typed, put);
  const row = (choice) =>
    make("button", { dir: "auto", ariaPressed: String(choice.text === work.texts[0]), onclick: () => fields()[0].readOnly || undoable(() => choose(choice)) },
      make("span", {}, choice.text), choice.label && make("span", { className: "quiet" }, choice.label));
  fill("drafts", others.some(({ text }) => text !== work.texts[0]) && others.map((choice) => make("li", {}, row(choice))));
  $("arrows").hidden = !others.length || card.drafts.every((text) => text === work.texts[0]);
  $("unsaved").hidden = !isUnsaved();
  $("save-label").textContent = work.basis !== null && work.basis === work.texts[0] ? "Accept" : "Save";
}
