// Find and replace, among the images that the grid lists or has selected.
import { ask, picture } from "./api.js";
import { SOURCES } from "./badges.js";
import { $, counted, fill, isolated, isPlain, make, sentence } from "./dom.js";
import { oneAtATime, refresh, say } from "./state.js";

const fields = $("replace-form").elements;
const without = new Set(); // the ids that were unticked, which stay so while they come and go from the preview
const step = oneAtATime();
let scope, among, afterwards;
let shown = null; // the request that the preview answers, with the number of images that it changes
let latest = 0;
let previewing;

// An empty field deletes nothing, unless the person asks for that.
const isComplete = () => fields.erase.checked || fields.to.value !== "";

export function openReplace(query, only, count, then) {
  [scope, afterwards] = [{ query, only }, then];
  among = counted(count, `${only.length ? "selected" : "listed"} image`);
  const find = query.search.replaceAll('"', "").trim() || fields.find.value;
  if (find !== fields.find.value) without.clear();
  [fields.find.value, fields.to.value, fields.erase.checked] = [find, "", false];
  fill("preview");
  $("replace").showModal();
  if (query.search.trim()) fields.to.focus();
  else fields.find.select();
  previewing = preview();
}

async function preview(notice = "") {
  const turn = ++latest;
  fields.to.disabled = fields.erase.checked;
  const replacement = { find: fields.find.value, to: fields.erase.checked ? "" : fields.to.value, whole_words: fields.whole_words.checked, match_case: fields.match_case.checked };
  shown = null;
  update();
  const answer = await plan(replacement).catch((error) => error);
  if (turn !== latest) return;
  if (answer instanceof Error) return fill("replace-summary", sentence(answer.message));
  const { rows, total, digest, unlisted } = answer;
  shown = isComplete() ? { request: { ...scope, replacement, digest }, count: total - unlisted } : null;
  fill("preview", rows.map(row));
  const outcome = shown ? `${total.toLocaleString("en")} of ${among} would change.` : "Type the replacement, or tick “Delete the matches”.";
  fill("replace-summary", notice && `${sentence(notice)} `,
    replacement.find ? outcome : `This looks in the captions of ${among}.`,
    total > rows.length && ` The first ${rows.length} are shown.`,
    shown && rows.some(({ source }) => source === "draft") && " A changed draft counts as accepted.");
  update();
}

// `unlisted` counts the unticked images that lie beyond the rows of a long preview.
async function plan(replacement) {
  const answer = await ask("POST", "replace/preview", { ...scope, replacement });
  const only = answer.total > answer.rows.length ? [...without].filter((id) => !answer.rows.some((row) => row.id === id)) : [];
  return { ...answer, unlisted: only.length && (await ask("POST", "replace/preview", { ...scope, only, replacement })).total };
}

function row({ id, name, source, changes }) {
  const onchange = ({ target }) => (target.checked ? without.delete(id) : without.add(id), update());
  const lines = changes.flatMap(([pieces, after]) => [
    make("span", { className: "quiet", dir: "auto" }, pieces.map((piece, place) => (place % 2 ? make(shown ? "del" : "mark", {}, piece) : piece))),
    shown && make("span", { dir: "auto" }, after),
  ]);
  return make("li", {}, make("label", {},
    make("input", { type: "checkbox", checked: !without.has(id), onchange }),
    make("img", { loading: "lazy", alt: "", src: picture(id, "small") }),
    make("span", { className: "grow" }, lines, make("span", { className: "quiet" }, isolated(name), ` · ${SOURCES[source]}`))));
}

function update() {
  const count = shown ? shown.count - $("preview").querySelectorAll("input:not(:checked)").length : 0;
  $("replace-now").textContent = count ? `${fields.erase.checked ? "Delete" : "Replace"} in ${count.toLocaleString("en")}` : "Replace";
  $("replace-now").disabled = !count;
}

async function replace() {
  await previewing; // Enter can come before the preview of the last letter
  if (!$("replace").open || $("replace-now").disabled) return;
  $("replace-now").disabled = true;
  const answer = await ask("POST", "replace", { ...shown.request, without: [...without] }).catch((error) => error);
  if (answer instanceof Error) return preview(answer.message);
  $("replace").close();
  say(`Changed ${counted(answer.changed, "caption")}.`);
  without.clear();
  afterwards();
  await refresh();
}

$("replace-form").oninput = () => (previewing = preview());
$("replace-now").onclick = () => step(replace);
$("replace").onkeydown = (event) => {
  if (event.key !== "Enter" || !isPlain(event) || !event.target.matches("input")) return;
  event.preventDefault();
  if (!isComplete()) fields.to.focus();
  else if (!event.repeat) step(replace);
};
