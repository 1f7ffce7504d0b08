// The Audit screen: marking a random sample of drafts, and what the marks allow.
import { ask, load } from "./api.js";
import { knownFields } from "./badges.js";
import { $, counted, fill, Glance, inDialog, isPlain, make } from "./dom.js";
import { oneAtATime, say, state, watch } from "./state.js";
import { keepValue, keptValue } from "./storage.js";
import { zoom } from "./zoom.js";

const step = oneAtATime((busy) => ($("audit-screen").ariaBusy = String(busy)));
const glance = new Glance($("right"), $("wrong"));
let run = null; // the name of the one whose drafts these are
let sample = [];
let drafted = ""; // the drafts as they were last shown
let place = 0; // in the sample; its length at the result

const CHECK = 20; // drafts, for a first estimate

export const maxError = () => +$("max-error").value;

// The rate that a link asks for, or else the one that was last chosen.
export function restoreRate(wanted) {
  const rate = wanted?.get("rate") ?? keptValue("max-error");
  if (![...$("max-error").options].some(({ value }) => value === rate)) return;
  keepValue("max-error", ($("max-error").value = rate));
}

const unmarked = (from = 0) => [sample.findIndex(({ mark }, at) => at >= from && mark === null), sample.length].find((at) => at >= 0);

const request = (change) => ask("POST", "audit", { run, max_error: maxError(), ...change });
const draftsOf = (answer) => JSON.stringify([answer.undrawn, answer.sample.map(({ id, caption }) => [id, caption])]);

async function send(change) {
  const answer = await request(change);
  [sample, drafted] = [answer.sample, draftsOf(answer)];
  fill("finding", answer.finding);
  $("draw").textContent = sample.length ? "Draw more" : "Draw a sample";
  $("draw").disabled = !answer.undrawn;
  $("check").hidden = sample.length > 0 || answer.undrawn <= CHECK;
  if (answer.more) $("draw-count").value = answer.more;
}

export const enter = (_, wanted) =>
  step.later(async () => {
    [run, sample] = [state.run?.name, []];
    restoreRate(wanted);
    if (wanted?.size) history.replaceState(null, "", "#audit");
    $("audit-untrained").hidden = !!run;
    $("audit-controls").hidden = !run;
    $("audit-report").hidden = !state.run?.report;
    await show(0);
    if (run) await send({ draw: +wanted?.get("draw") || 0 }).then(() => show(unmarked()));
  });

async function show(next) {
  const drawn = sample[next];
  if (drawn) {
    const image = make("img", { id: "audit-image", onclick: () => zoom(drawn) });
    const fault = await load(image, drawn.id, "large");
    $("audit-image").replaceWith(Object.assign(image, { alt: fault ? `This image cannot be shown: ${fault}` : `The image ${drawn.name}` }));
    fill("audit-name", drawn.name);
    fill("audit-place", `${next + 1} of ${sample.length}`, drawn.mark !== null && ` · marked ${drawn.mark ? "right" : "wrong"}`);
    fill("audit-caption", drawn.caption);
    fill("audit-context", knownFields(drawn.context));
    $("unmark").hidden = drawn.mark === null;
    glance.begin();
  }
  place = next;
  $("audit-card").hidden = $("right").disabled = $("wrong").disabled = !drawn;
  $("audit-summary").hidden = !!drawn;
  $("go-on").hidden = unmarked() === sample.length;
  $("audit-back").disabled = place === 0;
  (drawn ? $("audit-caption") : $("audit-summary").querySelector("h2")).focus();
}

async function mark(right) {
  if (!sample[place] || !(glance.over || right === null)) return;
  await send({ mark: [sample[place].id, right] });
  say(`${sample.filter(({ mark }) => mark !== null).length} of ${counted(sample.length, "draft")} marked.`);
  await show(right === null ? place : unmarked(place + 1));
}

// Marks are given in the sample's order, so the last is the nearest one behind.
export const undoMark = () =>
  step(async () => {
    const last = sample.findLastIndex(({ mark }, at) => at < place && mark !== null);
    if (last < 0) return say("There is no earlier mark to take back.");
    await show(last);
    await mark(null);
  });

const back = () => place > 0 && show(place - 1);

// A run's drafts can change too. The check is not a step, since a key that is pressed during a step is dropped.
watch(async (before) => {
  if ($("audit-screen").hidden) return;
  if (run !== state.run?.name) return enter();
  const answer = run && before.version !== state.version && (await request().catch(() => null));
  if (answer && draftsOf(answer) !== drafted) enter();
});

document.addEventListener("keydown", (event) => {
  if ($("audit-screen").hidden || inDialog() || !isPlain(event) || event.repeat || event.target.matches("input, select")) return;
  const action = { r: () => mark(true), w: () => mark(false), pageup: back, pagedown: () => sample[place] && show(place + 1) }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  step(action);
});
$("right").onclick = () => step(() => mark(true), "Not marked: ");
$("wrong").onclick = () => step(() => mark(false), "Not marked: ");
$("unmark").onclick = () => step(() => mark(null));
$("audit-back").onclick = () => step(back);
$("audit-result").onclick = () => step(() => show(sample.length));
$("go-on").onclick = () => step(() => show(unmarked()));
$("audit-zoom").onclick = () => zoom(sample[place]);
$("max-error").onchange = () => {
  keepValue("max-error", $("max-error").value);
  step.later(send);
};
$("check").onclick = () => step.later(() => send({ draw: CHECK }).then(() => show(unmarked())));
$("draw-form").onsubmit = (event) => {
  event.preventDefault();
  step.later(() => send({ draw: sample.length + Math.round($("draw-count").value) }).then(() => show(unmarked())));
};
