// Find and replace, among the images that the grid lists or has selected.
import { ask, picture } from "./api.js";
import { SOURCES } from "./badges.js";
import { $, counted, fill, isolated, make, sentence } from "./dom.js";
import { refresh, say } from "./state.js";

const fields = $("replace-form").elements;
const without = new Set(); // the ids that were unticked
let scope, among, afterwards;
let shown = null; // the request that the preview answers, with its digest and its total
let latest = 0;

export function openReplace(query, only, count, then) {
  [scope, afterwards] = [{ query, only }, then];
  among = `the ${counted(count, `${only.length ? "selected" : "listed"} image`)}`;
  fields.find.value = query.search.replaceAll('"', "").trim() || fields.find.value;
  $("replace").showModal();
  preview();
}

async function preview(notice = "") {
  const turn = ++latest;
  const replacement = { find: fields.find.value, to: fields.to.value, whole_words: fields.whole_words.checked, match_case: fields.match_case.checked };
  if (replacement.find !== shown?.request.replacement.find) without.clear();
  $("replace-now").disabled = true;
  const answer = await ask("POST", "replace/preview", { ...scope, replacement }).catch((error) => error);
  if (turn !== latest) return;
  if (answer instanceof Error) return fill("replace-summary", sentence(answer.message));
  const { rows, total, digest } = answer;
  for (const id of without) if (!rows.some((row) => row.id === id)) without.delete(id);
  shown = { request: { ...scope, replacement, digest }, total };
  fill("preview", rows.map(row));
  fill("replace-summary", notice && `${sentence(notice)} `,
    replacement.find ? `${total.toLocaleString("en")} of ${among} would change.` : `This looks in the captions of ${among}.`,
    total > rows.length && ` The first ${rows.length} are shown.`,
    rows.some(({ source }) => source === "draft") && " A changed draft counts as accepted.");
  update();
}

function row({ id, name, source, changes }) {
  const onchange = ({ target }) => (target.checked ? without.delete(id) : without.add(id), update());
  const lines = changes.flatMap(([pieces, after]) => [
    make("span", { className: "quiet", dir: "auto" }, pieces.map((piece, place) => (place % 2 ? make("del", {}, piece) : piece))),
    make("span", { dir: "auto" }, after),
  ]);
  return make("li", {}, make("label", {},
    make("input", { type: "checkbox", checked: !without.has(id), onchange }),
    make("img", { loading: "lazy", alt: "", src: picture(id, "small") }),
    make("span", { className: "grow" }, lines, make("span", { className: "quiet" }, isolated(name), ` · ${SOURCES[source]}`))));
}

function update() {
  const count = shown.total - without.size;
  $("replace-now").textContent = count ? `Replace in ${count.toLocaleString("en")}` : "Replace";
  $("replace-now").disabled = !count;
}

$("replace-form").oninput = () => preview();
$("replace-form").onsubmit = (event) => event.preventDefault();
$("replace-now").onclick = async () => {
  $("replace-now").disabled = true;
  const answer = await ask("POST", "replace", { ...shown.request, without: [...without] }).catch((error) => error);
  if (answer instanceof Error) return preview(answer.message);
  $("replace").close();
  say(`Changed ${counted(answer.changed, "caption")}.`);
  without.clear();
  afterwards();
  await refresh();
};
