// The Caption screen: one image at a time, from those that wait or from those that the grid lists.
import { ask, load, picture } from "./api.js";
import { badges, knownFields } from "./badges.js";
import { resolve } from "./conflict.js";
import { $, counted, fill, Glance, inDialog, isolated, isPlain, make, sentence } from "./dom.js";
import { explain } from "./explain.js";
import { oneAtATime, refresh, say, state, watch } from "./state.js";
import { setTabValue, tabValue } from "./storage.js";
import { unsavedIds } from "./unsaved.js";
import * as writing from "./writing.js";
import { zoom } from "./zoom.js";

const QUEUE = { source: "waiting", sort: "queue" };
const glance = new Glance($("save"));
const skipped = new Set();
let trail = null; // the ids behind and ahead, as far as they are known
let query; // gives those that follow, if any do
let place; // in the trail; its length at the end
let card = null;
let isStale = false; // whether the drafts have changed since the queue was begun

const isOpen = () => !!card && !$("caption-screen").hidden && !inDialog();
const isWaiting = ({ source }) => source === "none" || source === "draft";
const step = oneAtATime((busy) => {
  $("caption-screen").ariaBusy = String(busy);
  for (const field of writing.fields()) field.readOnly = busy;
});

export function browse(ids, following) {
  [trail, query] = [ids, following];
}

export const enter = (id) =>
  step.later(async () => {
    if (!trail && id) browse(...(tabValue("list") ?? [null]));
    if (!trail || (id ? !trail.includes(id) : query !== QUEUE || isStale || !card)) {
      browse((await ask("GET", "recent")).filter((other) => other !== id), QUEUE);
      [place, isStale] = [trail.length, false];
      skipped.clear();
      if (id) trail.push(id);
    }
    await show(id ? trail.lastIndexOf(id) : place);
  });

async function show(next) {
  if (next >= trail.length && query) {
    const without = query === QUEUE ? [...skipped] : trail; // an image whose caption was undone waits again
    const { cards: [first, second] = [] } = await ask("POST", "list", { query, limit: 2, without });
    if (first) trail.push(first.id);
    if (second) new Image().src = picture(second.id, "large");
  }
  const coming = trail[next] ? await ask("GET", `cards/${trail[next]}`) : null;
  const image = make("img", { id: "image", alt: `The image ${coming?.name}`, onclick: () => zoom(card) });
  const fault = coming && (await load(image, coming.id, "large"));
  [card, place] = [coming, Math.min(next, trail.length)];
  setTabValue("list", query === QUEUE ? null : [trail, query]);
  if (/^(#caption|$)/.test(location.hash)) history.replaceState(null, "", card ? `#caption/${card.id}` : "#caption");
  $("card").hidden = $("save").disabled = $("skip").disabled = !card;
  $("end").hidden = !!card;
  $("back").disabled = place === 0;
  if (!card) return end();
  $("image").replaceWith(Object.assign(image, { hidden: !!fault }));
  $("open-zoom").disabled = !!fault;
  $("broken").hidden = !fault;
  $("broken").textContent = fault && sentence(`This image cannot be shown: ${fault}`);
  writing.begin(card);
  describe();
  $("card").lastElementChild.scrollTop = 0;
  writing.focus();
  glance.begin();
}

function describe() {
  const note = (flag, ...parts) => card.flags.includes(flag) && make("span", {}, ...parts);
  fill("name", card.name);
  fill("facts", badges(card));
  fill("context", knownFields(card.context));
  fill("doubts",
    card.rejected && make("span", {}, "Rejected: ", make("del", {}, isolated(card.rejected))),
    note("unsure", (state.field?.kind ?? "text") === "text" ? "Nothing supports: " : "In doubt: ", isolated(card.unsure.join(", "))),
    note("copied", "Word for word the caption of ", isolated(card.copied_from)),
    note("disagrees", "It disagrees with ", isolated(card.disagrees.join(", "))),
    note("unfamiliar", "This image is unlike the rest of the collection."),
    note("unanswered", "The large model gave no caption, so this is a local draft."),
    card.source === "draft" && card.written_by === "large model" && make("span", {}, "By the large model."),
    card.earlier && card.source === "draft" && make("span", {}, "Before the last training: ", isolated(card.earlier)));
  fill("note", `${query === QUEUE ? state.note : `Image ${place + 1} of those that you listed`}.`);
  fill("removing", card.saved && !isWaiting(card) && `Save it empty to ${card.own.length ? "go back to your file's caption" : "remove it"}.`);
  $("like").href = `#images?like=${card.id}`;
  $("open-explain").hidden = !state.run || state.field?.explained === false;
}

function end() {
  const [passed, unsaved, { counts }] = [[...skipped], unsavedIds(), state];
  const done = `${counted(counts.written ?? 0, "caption")} written, ${(counts.accepted ?? 0).toLocaleString("en")} accepted`;
  fill("end-title", query === QUEUE ? (passed.length ? "That was the last image" : "No image is waiting") : "That was the last of these images");
  fill("end-counts", `${done} and ${counted(passed.length, "image")} skipped.`);
  for (const [id, ids, label] of [["revisit", passed, "Go through the skipped ones"], ["revisit-unsaved", unsaved, `Open ${counted(unsaved.length, "unsaved caption")}`]]) {
    $(id).hidden = !ids.length;
    $(id).textContent = label;
    $(id).onclick = () => step(() => (browse(ids, null), show(0)));
  }
  $("end-title").focus();
}

async function put(texts, basis, stamp) {
  try {
    return await ask("PUT", `cards/${card.id}`, { texts, basis, stamp });
  } catch (error) {
    if (!error.theirs) throw Object.assign(error, { message: `Not saved: ${error.message}` });
    const { theirs } = error;
    const choice = await resolve(theirs, texts, basis !== null && basis === texts[0]);
    if (choice === "mine") return put(texts, basis, theirs.stamp);
    if (choice === "both") return put([...theirs.texts, ...texts.filter((text) => texts.length === 1 || !card.texts.includes(text))], null, theirs.stamp);
    if (choice === "theirs") {
      writing.finish(theirs);
      describe();
      say("Kept the saved caption.");
    }
    writing.focus();
    glance.begin();
    return null;
  }
}

async function save() {
  const { texts, basis, stamp } = writing.work ?? {};
  if (!card || !glance.over) return;
  const isEmpty = !texts.some((text) => text.trim());
  if (isEmpty && (!card.saved || isWaiting(card))) return say(card.own.length ? "A caption from your file can be corrected here, but not removed." : "Write a caption, or skip this image.");
  const saved = await put(texts, basis, stamp);
  if (!saved) return;
  writing.finish(saved);
  describe();
  if (isWaiting(card)) skipped.add(card.id);
  else skipped.delete(card.id);
  if (isEmpty) say("Removed what was saved for ", isolated(card.name));
  else say({ accepted: "Accepted: ", own: "Unchanged: " }[card.source] ?? "Saved: ", isolated(card.texts.filter(Boolean).join(" · ")));
  await refresh();
  await show(place + 1);
}

async function move(by) {
  if (place + by < 0 || (by > 0 && !card)) return;
  const [left, unsaved] = [card, card && writing.isUnsaved()];
  if (by > 0 && isWaiting(left)) skipped.add(left.id);
  await show(place + by);
  if (unsaved) say("Your text for ", isolated(left.name), " is kept, but not saved.");
}

// After an undo, which may have put back this image or the one before.
export const reconsider = (id) => step.later(() => show(trail.includes(id) ? trail.lastIndexOf(id) : place));
export const undoInField = (event) => isOpen() && writing.undo(event);

// An image that waits may get its first draft, or have its draft rejected. What others saved for it shows as a conflict instead.
async function renew(shown) {
  const now = await ask("GET", `cards/${shown.id}`).catch(() => shown);
  const isIdle = card === shown && $("caption-screen").ariaBusy === "false";
  if (!isIdle || ![card, now].every(isWaiting) || ![card.source, now.source].includes("none") || JSON.stringify(now) === JSON.stringify(card)) return;
  Object.assign(card, { rejected: null }, now);
  writing.renew();
  describe();
}

watch((before) => {
  isStale ||= !!before.collection && before.run?.name !== state.run?.name;
  if (card && query === QUEUE) fill("note", `${state.note}.`);
  if ($("caption-screen").hidden || $("caption-screen").ariaBusy !== "false" || before.version === state.version) return;
  if (card) renew(card);
  else if (query === QUEUE && state.total > before.total) reconsider();
});

// The field takes the focus back before a click does its work, so a dialog that the click opens returns it there too.
// A tap is left alone, since the focus would raise a phone's keyboard.
document.addEventListener("click", ({ target, pointerType }) => {
  const isSelecting = !getSelection().isCollapsed && !target.closest("button, img");
  if (isOpen() && pointerType !== "touch" && !isSelecting && !target.closest("a, textarea")) writing.resume({ preventScroll: true });
}, true);

// Typing and pasting reach the field from wherever the focus is. Space still presses a button.
document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  const isTyping = (ctrlKey && !altKey) || metaKey ? key === "v" : /^(.|Backspace|Delete|Dead|Process)$/u.test(key);
  if (isOpen() && isTyping && !target.matches(key === " " ? "textarea, button" : "textarea")) writing.resume();
});

document.addEventListener("keydown", (event) => {
  if ($("caption-screen").hidden || inDialog() || !isPlain(event)) return;
  const inField = event.target.matches("textarea");
  if (event.key === "Enter" && (inField || event.target === document.body)) {
    event.preventDefault();
    if (!event.repeat) step(save);
  } else if (event.key === "PageUp" || event.key === "PageDown") {
    event.preventDefault();
    step(() => move(event.key === "PageUp" ? -1 : 1));
  } else if ((event.key === "ArrowUp" || event.key === "ArrowDown") && inField && !event.target.readOnly) {
    if (!writing.turn(event.key === "ArrowUp" ? -1 : 1)) return;
    event.preventDefault();
    glance.end();
  }
});
$("save").onclick = () => step(save);
$("fields").addEventListener("input", () => glance.end());
for (const id of ["drafts", "values"]) $(id).addEventListener("click", () => glance.end());
$("back").onclick = () => step(() => move(-1));
$("skip").onclick = () => step(() => move(1));
$("discard").onclick = writing.discard;
$("open-zoom").onclick = () => zoom(card);
$("open-explain").onclick = () => explain(card.id, writing.work.texts.find((text) => text.trim()) ?? "");
