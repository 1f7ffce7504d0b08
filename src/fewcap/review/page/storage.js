// What the browser stores for this collection. A browser may refuse to store anything.
import { state } from "./state.js";

export const prefix = () => `fewcap ${state.collection} `;

export function ifAllowed(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

// These values are shared by the collection's tabs.
export const keptValue = (name) => ifAllowed(() => JSON.parse(localStorage.getItem(`fewcap-choice ${state.collection} ${name}`)));
export const keepValue = (name, value) => ifAllowed(() => localStorage.setItem(`fewcap-choice ${state.collection} ${name}`, JSON.stringify(value)));

// These values belong to one tab, and outlast a reload.
export const tabValue = (name) => ifAllowed(() => JSON.parse(sessionStorage.getItem(prefix() + name)));
export const setTabValue = (name, value) => ifAllowed(() => sessionStorage.setItem(prefix() + name, JSON.stringify(value)));
