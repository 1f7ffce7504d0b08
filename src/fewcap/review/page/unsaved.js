// Text that was typed and not saved. The browser keeps it through a skip, a reload and a restart of the server on the same port.
import { $, fill } from "./dom.js";
import { say, watch } from "./state.js";
import { ifAllowed, prefix } from "./storage.js";

// Both hold JSON by id, so that later typing cannot alter what they record.
const here = new Map(); // this tab's, which another tab cannot overwrite, and which outlast a browser that stores nothing
const shown = new Map(); // what this tab last put in the fields, or took from them

const stored = (id) => ifAllowed(() => localStorage.getItem(prefix() + id));
const latest = (id) => here.get(id) ?? stored(id);

export function recall(id) {
  shown.set(id, latest(id));
  return ifAllowed(() => JSON.parse(shown.get(id)));
}

export function keep(id, work) {
  const json = JSON.stringify(work);
  here.set(id, json);
  shown.set(id, json);
  ifAllowed(() => localStorage.setItem(prefix() + id, json));
  offerCopy();
}

// Unless another tab has typed something else for the image since.
export function forget(id) {
  if (stored(id) === shown.get(id)) ifAllowed(() => localStorage.removeItem(prefix() + id));
  here.delete(id);
  offerCopy();
}

export function unsavedIds() {
  const keys = (ifAllowed(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(prefix()));
  return [...new Set([...here.keys(), ...keys.map((key) => key.slice(prefix().length))])];
}

// A page on another port cannot read this one's storage, so the banner offers a copy when the server stops.
function offerCopy() {
  $("rescue").hidden = !unsavedIds().length;
}

function copy() {
  const lines = unsavedIds().flatMap((id) => {
    const { name, texts, aside } = JSON.parse(latest(id));
    return [name, ...new Set([...texts, ...aside.map(({ text }) => text)]), ""];
  });
  navigator.clipboard.writeText(lines.join("\n")).then(() => say("Copied your unsaved text."), () => say("The browser did not allow the copy."));
}

watch(offerCopy);
fill("origin", `${location.origin}/`);
$("copy-unsaved").onclick = copy;
window.addEventListener("beforeunload", (event) => {
  if (here.size) event.preventDefault();
});
