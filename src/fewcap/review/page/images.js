// The Images screen: the grid, its filters and its selection.
import { ask, picture } from "./api.js";
import { badges, marked } from "./badges.js";
import { browse } from "./caption.js";
import { $, counted, fill, isolated, isPlain, make, pause } from "./dom.js";
import { openReplace } from "./replace.js";
import { attempt, oneAtATime, refresh, say, state, watch } from "./state.js";
import { setTabValue, tabValue } from "./storage.js";
import { unsavedIds } from "./unsaved.js";

const PAGE = 60;
const [form, grid] = [$("filters"), $("grid")];
const selected = new Map(); // each id, with its stamp when it was chosen
const step = oneAtATime();
let cards = [];
let total = 0;
let version = 0;
let like = null; // the card of the image that the others are compared with
let latest = 0; // counts the requests, so that a late answer is dropped
let anchor = 0; // where a Shift-click's range begins
let opened = null; // the id and the scroll with which the grid was left

function query() {
  const { least, most, sort, ...rest } = Object.fromEntries(new FormData(form));
  return { ...rest, sort: sort || "name", least: least === "" ? null : +least, most: most === "" ? null : +most, like: like?.id ?? "" };
}

export function enter(_, wanted) {
  return attempt(async () => {
    if (!latest && ![...wanted].length) wanted = new URLSearchParams(tabValue("filters") ?? []); // as they were before a reload
    if ([...wanted].length) {
      form.reset();
      for (const [name, value] of wanted) if (form.elements[name]) form.elements[name].value = value;
      like = wanted.get("like") ? await ask("GET", `cards/${wanted.get("like")}`).catch(() => null) : null;
      form.elements.sort.value = like ? "" : form.elements.sort.value || "name";
      history.replaceState(null, "", "#images");
      return restart();
    }
    await list(Math.max(cards.length, PAGE));
    if (!opened) return;
    $("scroller").scrollTop = opened.scroll;
    grid.querySelector(`a[href="#caption/${opened.id}"]`)?.focus({ preventScroll: true });
  });
}

function restart() {
  setTabValue("filters", [...new FormData(form), ["like", like?.id ?? ""]]);
  selected.clear();
  opened = null;
  $("scroller").scrollTop = 0;
  return list(PAGE);
}

async function list(limit, kept = []) {
  const turn = ++latest;
  grid.ariaBusy = "true";
  try {
    let answer;
    while ((answer = await ask("POST", "list", { query: query(), limit, without: kept.map((card) => card.id) })).pending && turn === latest) {
      grid.replaceChildren();
      $("more").hidden = true;
      $("clear-filters").hidden = false;
      fill("found", `Comparing the images, which is slow only once. ${answer.pending}…`);
      await pause(400);
    }
    if (turn !== latest) return;
    const [unsaved, focused] = [new Set(unsavedIds()), grid.contains(document.activeElement) && document.activeElement.hash];
    [cards, total, version] = [[...kept, ...answer.cards], answer.total, answer.version];
    if (!kept.length) grid.replaceChildren();
    grid.append(...answer.cards.map((card) => tile(card, unsaved.has(card.id))));
    if (focused) grid.querySelector(`a[href="${focused}"]`)?.focus({ preventScroll: true });
    $("more").hidden = cards.length >= total || !answer.cards.length;
    update();
  } finally {
    if (turn === latest) grid.ariaBusy = "false";
  }
}

function tile(card, unsaved) {
  const [text, ...others] = card.texts.filter(Boolean);
  const open = () => {
    opened = { id: card.id, scroll: $("scroller").scrollTop };
    browse(cards.map(({ id }) => id), query());
  };
  const earlier = form.elements.flag.value === "changed" && card.earlier;
  return make("li", {},
    make("a", { href: `#caption/${card.id}`, onclick: open },
      make("img", { loading: "lazy", alt: "", src: picture(card.id, "small") }),
      text && make("span", { className: "text", dir: "auto", title: text }, marked(text, card.flags.includes("unsure") ? card.unsure : [])),
      card.rejected && !text && make("span", { className: "text quiet" }, "Rejected: ", make("del", {}, isolated(card.rejected))),
      earlier && make("span", { className: "text quiet" }, "Was: ", isolated(earlier)),
      make("span", { className: "badges" }, badges(card, unsaved), others.length > 0 && make("span", {}, `${others.length} more`)),
      make("span", { className: "name", title: card.name }, isolated(card.name))),
    make("label", {}, make("input", { type: "checkbox", ariaLabel: `Select ${card.name}`, onclick: (event) => toggle(cards.indexOf(card), event.shiftKey) })));
}

function toggle(place, isRange) {
  const on = !selected.has(cards[place].id);
  const from = isRange ? anchor : place;
  for (const card of cards.slice(Math.min(from, place), Math.max(from, place) + 1)) {
    if (on) selected.set(card.id, card.stamp);
    else selected.delete(card.id);
  }
  anchor = place;
  update();
}

function update() {
  const { sort, ...filters } = query();
  const isFiltered = Object.values(filters).some((value) => value !== "" && value !== null);
  const found = total === state.total ? counted(total, "image") : `${total.toLocaleString("en")} of ${counted(state.total, "image")}`;
  fill("found", found, like && [", the most like ", isolated(like.name), " first"], selected.size > 0 && ` · ${selected.size.toLocaleString("en")} selected`);
  grid.querySelectorAll("input").forEach((box, place) => (box.checked = selected.has(cards[place].id)));
  $("clear-filters").hidden = !isFiltered;
  $("select-all").textContent = selected.size ? "Select none" : "Select all";
  $("select-all").disabled = !total && !selected.size;
  $("accept").textContent = selected.size ? `Accept ${selected.size.toLocaleString("en")}` : "Accept";
  $("accept").disabled = !selected.size;
}

async function accept() {
  const { changed } = await ask("POST", "accept", { stamps: Object.fromEntries(selected) });
  const left = selected.size - changed;
  say(`Accepted ${counted(changed, "draft")}.`, left > 0 && ` Left ${counted(left, "image")} with no draft to accept, or one that was changed or marked wrong.`);
  selected.clear();
  update();
  await refresh();
}

async function selectAll() {
  const [turn, asked] = [latest, JSON.stringify(query())];
  const stamps = selected.size ? {} : await ask("POST", "stamps", query());
  if (turn !== latest && asked !== JSON.stringify(query())) return;
  selected.clear();
  for (const [id, stamp] of Object.entries(stamps)) selected.set(id, stamp);
  update();
}

const more = () => $("more").hidden || grid.ariaBusy === "true" || attempt(() => list(PAGE, cards));

watch(() => {
  const isIdle = !$("images-screen").hidden && grid.ariaBusy === "false";
  if (isIdle && state.version > version) attempt(() => list(Math.max(cards.length, PAGE)));
});

grid.onkeydown = (event) => {
  const place = [...grid.children].indexOf(event.target.closest("li"));
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (by && isPlain(event)) grid.children[place + by]?.firstChild.focus();
  else if (event.key === " " && event.target.matches("a")) toggle(place, event.shiftKey);
  else return;
  event.preventDefault();
};
form.onsubmit = (event) => event.preventDefault();
form.oninput = (event) => {
  if (event.target.name === "sort") like = null;
  attempt(restart);
};
$("clear-filters").onclick = () => {
  form.reset();
  like = null;
  form.elements.search.focus();
  attempt(restart);
};
$("more-filters").onclick = ({ target }) => (target.ariaExpanded = String(target.ariaExpanded !== "true"));
$("select-all").onclick = () => step(selectAll);
$("accept").onclick = () => step(accept, "Not accepted: ");
$("open-replace").onclick = () => openReplace(query(), [...selected.keys()], selected.size || total, () => selected.clear());
$("more").onclick = more;
new IntersectionObserver(([entry]) => entry.isIntersecting && more(), { root: $("scroller"), rootMargin: "400px" }).observe($("more"));
