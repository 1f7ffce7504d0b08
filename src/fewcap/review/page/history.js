// The History screen, and Undo.
import { ask } from "./api.js";
import { undoMark } from "./audit.js";
import { reconsider, undoInField } from "./caption.js";
import { $, counted, fill, inDialog, isolated, make } from "./dom.js";
import { attempt, oneAtATime, refresh, say, state, watch } from "./state.js";

const PAGE = 100;
const step = oneAtATime();
let limit = PAGE;

export async function enter() {
  $("history-screen").querySelector("h2").focus({ preventScroll: true });
  await attempt(list);
}

async function list() {
  const changes = await ask("GET", `history?limit=${limit}`);
  const hadFocus = $("changes").contains(document.activeElement);
  fill("changes", changes.map(row));
  $("no-history").hidden = changes.length > 0;
  $("earlier").hidden = changes.length < limit;
  if (hadFocus) $("changes").querySelector("button")?.focus();
}

function row({ id, time, label, count, examples, stands }, _, changes) {
  const quoted = (texts) => (texts.length ? isolated(texts.join(" · ")) : make("i", {}, "nothing saved"));
  const example = (image) =>
    make("p", { className: "quiet" }, make(image.id ? "a" : "span", { href: `#caption/${image.id}` }, isolated(image.name)), ": ", quoted(image.before), " → ", quoted(image.after));
  const verb = label.startsWith("Undid: ") ? "Redo" : "Undo";
  const undone = changes.find((other) => other.undoes === id && other.stands)?.count ?? count;
  const fate = undone >= count ? `${verb}ne` : `${undone ? "Partly" : "Not"} ${verb.toLowerCase()}ne`;
  return make("li", {},
    make("div", { className: "grow" },
      make("p", {}, make("b", {}, label), " ", make("span", { className: "quiet" }, new Date(1000 * time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }))),
      examples.map(example),
      count > examples.length && make("p", { className: "quiet" }, `and ${(count - examples.length).toLocaleString("en")} more`)),
    stands ? count > 0 && make("button", { ariaLabel: `${verb}: ${label}`, onclick: () => undo(id) }, verb) : make("span", { className: "quiet" }, fate));
}

const undo = (change) =>
  step(async () => {
    const { label, count, left, id } = await ask("POST", `undo/${change}`);
    const isRedo = label.startsWith("Undid: ");
    const done = isRedo ? label.replace("Undid", "Redid") : `Undid: ${label.replace(/^Redid: /, "")}`;
    say(count > 0 ? `${done}.` : `Nothing was ${isRedo ? "redone" : "undone"}.`, left > 0 && ` Left ${counted(left, "image")} that had changed again since.`);
    await refresh();
    if (!$("caption-screen").hidden) await reconsider(count === 1 ? id : null);
    if (!$("history-screen").hidden) await list();
  }, "Not undone: ");

// On the Audit screen the button is for marks, which are kept with the run.
export function offerUndo() {
  const label = $("audit-screen").hidden ? state.undo?.label : "The last mark";
  $("undo").disabled = !label;
  $("undo").title = label ?? "";
}

const undoLast = () => ($("audit-screen").hidden ? state.undo && undo(state.undo.id) : undoMark());

watch((before) => {
  offerUndo();
  if (!$("history-screen").hidden && before.version !== state.version) attempt(list);
});

document.addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z" && !event.shiftKey && !event.repeat;
  if (!isUndo || inDialog() || event.target.matches("input:not([type=checkbox])") || undoInField(event)) return;
  event.preventDefault();
  undoLast();
});
$("undo").onclick = undoLast;
$("earlier").onclick = () => ((limit += PAGE), attempt(list));
