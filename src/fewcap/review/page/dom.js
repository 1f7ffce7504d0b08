// Users' text reaches the page only as a text node or as a field's value, never as markup.
export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat().filter((child) => child);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

export const fill = (id, ...children) => $(id).replaceChildren(...present(children));
export const isolated = (text) => make("bdi", {}, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => (word === "fewcap" ? word : word[0].toUpperCase() + word.slice(1))).replace(/([^.?!])$/, "$1.");
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const inDialog = () => !!document.querySelector("dialog[open]");

// Safari ends a composition before it sends the Enter that ended it, and only the key code tells.
export const isPlain = (event) =>
  !(event.isComposing || event.keyCode === 229 || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey);

const GLANCE = 500; // milliseconds: the usual longest gap in a double click

// Holds buttons back for a moment after a new image appears, so that a double press cannot pass it unseen.
export class Glance {
  constructor(...buttons) {
    this.buttons = buttons;
    this.end();
  }

  begin() {
    this.#set(false);
    this.timer = setTimeout(() => this.end(), GLANCE);
  }

  end() {
    this.#set(true);
  }

  #set(over) {
    clearTimeout(this.timer);
    this.over = over;
    for (const button of this.buttons) button.ariaDisabled = String(!over);
  }
}
