// The Train screen.
import { ask } from "./api.js";
import { $, counted, fill, isolated, sentence } from "./dom.js";
import { oneAtATime, refresh, say, state, watch } from "./state.js";

const [FEWEST, ADVISED] = [3, 60]; // described images
const step = oneAtATime();
const kinds = $("train-form").elements.kind;

function duration(seconds) {
  if (seconds < 90) return counted(seconds, "second");
  return seconds < 5400 ? counted(Math.round(seconds / 60), "minute") : `${(seconds / 3600).toFixed(1)} hours`;
}

function showOffer({ counts, run, large }, running) {
  const written = (counts.own ?? 0) + (counts.corrected ?? 0) + (counts.written ?? 0);
  const described = written + (counts.accepted ?? 0);
  const isEnough = kinds.value === "large" || (described >= FEWEST && written >= FEWEST - 1);
  fill("learns", `You have described ${counted(written, "image")} and accepted ${counted(counts.accepted ?? 0, "draft")}. `,
    isEnough ? `A model learns from them, and drafts captions for ${counted(state.total - described, "other image")}.` : `Training needs at least ${FEWEST} images that you described.`,
    kinds.value !== "large" && described < ADVISED && ` Describe about ${ADVISED} for drafts that are worth correcting.`);
  $("large").hidden = !large;
  if (large) fill("large-text", "Sends your images to ", isolated(large.host), " for ", isolated(large.model), ", with your captions as examples. It needs none to begin, and its drafts appear as they arrive.",
    large.requests !== null && ` At most ${counted(large.requests, "request")} may still be sent.`);
  $("same").hidden = !run || run.captioner === "guided";
  fill("same-text", `With the captioner ${run?.captioner}.`);
  $("train-form").hidden = running;
  $("start").disabled = running || !isEnough;
  $("cancel").disabled = !running;
}

function showProgress({ step: part, part: whole, elapsed }) {
  fill("time-left", `${whole ?? "Starting"}. It has run for ${duration(elapsed)}.`);
  fill("step", part ? `${part.label}: ${part.done.toLocaleString("en")} of ${part.total.toLocaleString("en")}, with ${duration(part.left)} left of this step` : "Working…");
  if (part) $("progress").value = part.done / part.total;
  else $("progress").removeAttribute("value");
}

function showResult({ name, drafts, changed, described, score, measure, scored, held_out, before, report }) {
  fill("result-title", "The drafts are from ", isolated(name));
  fill("result-text", described ? `It learned from ${counted(described, "image")}, and wrote` : "It wrote", ` ${counted(drafts, "draft")}. `,
    before && [`${counted(changed, "draft")} changed since `, isolated(before.name), "."]);
  if (scored && score !== null) fill("result-score", "To save time it was not scored. ", isolated(scored), ` scored ${score.toFixed(1)} (${measure}) on ${counted(held_out, "held-out image")}.`);
  else fill("result-score", score !== null && `Its score (${measure}) on ${counted(held_out, "held-out image")} is ${score.toFixed(1)}. `,
    score !== null && before?.score && `The last was ${before.score.toFixed(1)}, but each run holds out other images, so the score can fall as the drafts improve.`);
  $("see-changed").hidden = !changed;
  $("report").hidden = !report;
}

watch((earlier) => {
  const { run, training } = state;
  const status = training?.status;
  const running = status === "running";
  if (!earlier.collection && run) kinds.value = run.captioner !== "guided" ? "same" : run.pooled ? "thorough" : "quick";
  if (!earlier.collection && state.large) kinds.value = "large";
  showOffer(state, running);
  $("train-link").classList.toggle("busy", running);
  $("running").hidden = !running;
  $("result").hidden = !run || running;
  $("messages").hidden = !training?.lines.length;
  if (running) showProgress(training);
  if (run) showResult(run);
  if (JSON.stringify(training?.lines) !== JSON.stringify(earlier.training?.lines)) fill("lines", training?.lines.join("\n"));
  if (status === earlier.training?.status && training?.out === earlier.training?.out) return;
  const ending = {
    cancelled: "Training was cancelled. If you change no caption, Train goes on from where it stopped.",
    failed: sentence(`Training failed: ${training?.lines.at(-1)?.replace(/^error: /, "") ?? "it gave no reason"}`),
  }[status];
  $("stopped").hidden = !ending;
  fill("stopped", ending);
  if (earlier.training?.status === "running" && !running) say(ending ?? `Training has finished, with ${counted(run.drafts, "draft")}.`);
  else if (earlier.training && running) say("Training has begun again.");
});

export function enter(_, wanted) {
  if (wanted.has("kind")) kinds.value = wanted.get("kind");
  $("train-form").onchange();
  $("train-screen").querySelector("h2[tabindex]").focus({ preventScroll: true });
}

$("start").onclick = () => step(() => ask("POST", "train", { kind: kinds.value }).then(refresh), "Training did not start: ");
$("cancel").onclick = () => step(() => ask("DELETE", "train").then(refresh));
$("train-form").onchange = () => showOffer(state, state.training?.status === "running");
$("train-form").onsubmit = (event) => event.preventDefault();
