// What the server says of the whole collection, and the page's messages.
import { ask } from "./api.js";
import { $, fill, sentence } from "./dom.js";

export const state = {};
const listeners = [];
let asked = 0;
let heard = 0;
let outage = null; // the message of a failure that lasts until the server answers again

export const watch = (listener) => listeners.push(listener);
export const say = (...parts) => fill("status", ...parts);

export function complain(message, unreachable = false) {
  $("error").classList.toggle("unreachable", unreachable);
  $("error").hidden = !message;
  $("error-text").textContent = message && sentence(message);
}

export async function refresh() {
  const turn = ++asked;
  let now;
  try {
    now = await ask("GET", "state");
  } catch (error) {
    if (error.message !== outage && !$("error-text").textContent.includes(error.message)) complain(error.message, error.unreachable);
    outage = error.message;
    return;
  }
  if (outage) complain("");
  outage = null;
  if (turn < heard) return;
  heard = turn;
  const before = { ...state };
  Object.assign(state, now);
  for (const listener of listeners) listener(before);
}

// Does what the person asked for. Its failure is shown until something succeeds.
export async function attempt(work, prefix = "") {
  try {
    await work();
    if (!outage) complain("");
  } catch (error) {
    complain(prefix + error.message, error.unreachable);
  }
}

// The same, for steps of which only one may go on at a time.
export function oneAtATime(onBusy = () => {}) {
  let running = null;
  const step = (work, prefix) => {
    if (running) return running;
    onBusy(true);
    return (running = attempt(work, prefix).then(() => {
      running = null;
      onBusy(false);
    }));
  };
  step.later = async (work) => {
    while (running) await running;
    return step(work);
  };
  return step;
}

$("dismiss").onclick = () => complain("");
