// Text that was typed and not saved. The browser keeps it through a skip, a reload and a restart of the server.
import { state } from "./state.js";

const here = new Map(); // this tab's, which another tab cannot overwrite, and which outlast a browser that stores nothing
const prefix = () => `fewcap ${state.collection} `;

function stored(work) {
  try {
    return work(localStorage);
  } catch {
    return null;
  }
}

export const recall = (id) => here.get(id) ?? stored((storage) => JSON.parse(storage.getItem(prefix() + id)));

export function keep(id, work) {
  here.set(id, work);
  stored((storage) => storage.setItem(prefix() + id, JSON.stringify(work)));
}

// Unless another tab has typed something else for the image since.
export function forget(id, work) {
  const isOurs = (storage) => storage.getItem(prefix() + id) === JSON.stringify(here.get(id) ?? work);
  stored((storage) => isOurs(storage) && storage.removeItem(prefix() + id));
  here.delete(id);
}

export function unsavedIds() {
  const keys = (stored(Object.keys) ?? []).filter((key) => key.startsWith(prefix()));
  return [...new Set([...here.keys(), ...keys.map((key) => key.slice(prefix().length))])];
}

window.addEventListener("beforeunload", (event) => {
  if (here.size) event.preventDefault();
});
