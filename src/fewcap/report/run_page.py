"""A run's report.html."""

import random
import shlex
from collections.abc import Iterable, Mapping

from markupsafe import Markup

from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import by_kind
from fewcap.metrics.cider import CiderD
from fewcap.metrics.resampling import intervals
from fewcap.metrics.tally import mean_of
from fewcap.metrics.tokens import tokenize
from fewcap.report.charts import line_chart
from fewcap.report.rendering import embedded, render
from fewcap.report.summary import RunSummary
from fewcap.report.verdict import verdict

SHOWN, SIDE, MOST_PROBLEMS = 6, 224, 50
FEW_DESCRIBED = 300


def run_page(run: RunSummary) -> str:
    return RunPage(**vars(run)).html()


class RunPage(RunSummary):
    def html(self) -> str:
        scorer = CiderD([[tokenize(text) for text in self.references[name]] for name in self.held_out])
        scores = scorer.scores([tokenize(draft.caption) for draft in self.held_out.values()])
        interval = intervals({"": mean_of(scores)})[""]
        return render(
            "run.html",
            run=self,
            name=self.out.resolve().name,
            metrics=self.metrics,
            trained_on_undescribed=any(record["undescribed"] for record in self.metrics["history"]),
            interval=interval,
            galleries=self._galleries(dict(zip(self.held_out, 100 * scores, strict=True))),
            verdict=verdict(self, interval),
            advice=self._advice(),
            charts=self._charts(),
            problems=by_kind(self.problems),
            most=MOST_PROBLEMS,
        )

    def _galleries(self, scores: Mapping[str, float]) -> dict[str, list[tuple[str, str, str, list[str]]]]:
        def show(name: str) -> tuple[str, str, str, list[str]]:
            if draft := self.drafts.get(name):
                notes = [f"Confidence {draft.confidence:.2f} of 1", *draft.flag_notes()]
            else:
                draft, notes = (
                    self.held_out[name],
                    [f"Score {scores[name]:.0f} of 1000. Yours: {self.references[name][0]}"],
                )
            return embedded(self.images / name, SIDE, self.bands), name, draft.caption, notes

        sure, unsure = _ends(self.drafts, {name: draft.confidence for name, draft in self.drafts.items()})
        best, worst = _ends(self.held_out, scores)
        names = list(self.drafts or self.held_out)
        groups = {
            "A random sample": random.Random(0).sample(names, min(2 * SHOWN, len(names))),
            "The most confident": sure,
            "The least confident": unsure,
            "The best held-out captions": best,
            "The worst held-out captions": worst,
        }
        return {title: [show(name) for name in names] for title, names in groups.items()}

    def _advice(self) -> list[tuple[str, str]]:
        out, advice = shlex.quote(str(self.out)), []
        if self.drafts:
            weakest = shlex.quote(str(self.images / min(self.drafts, key=lambda name: self.drafts[name].confidence)))
            advice += [
                (
                    "Next, draw 20 drafts, and mark them in audit.csv or on the review page:",
                    f"fewcap audit {out} --count 20",
                ),
                ("Correct the least confident captions:", f"fewcap review {out}"),
                ("Find out how many can be published unchecked:", f"fewcap audit {out} --count 100"),
                ("Get the whole collection's captions:", f"fewcap export {out} --out catalogue.csv"),
                (f"Train again with a new --out, and --after {out} to save time. It reads your corrections.", ""),
                ("See what a weak caption gets wrong:", f"fewcap explain {out} {weakest} --out why.html"),
            ]
        if self.drafts and self.metrics["final_described"] < FEW_DESCRIBED:
            text = f"Under {FEW_DESCRIBED} images are described, so each new one counts. To choose them:"
            flags = ["--captions", str(self.caption_file)] if self.caption_file else []
            advice.append((text, shlex.join(["fewcap", "suggest", str(self.images), *flags])))
        advice.append(("Caption other images:", f"fewcap caption {out} FOLDER --out captions.csv"))
        return advice + [("Look at the problems with your files, listed below.", "")] * bool(self.problems)

    def _charts(self) -> list[Markup]:
        lines: dict[str, list[tuple[float, float]]] = {}
        stages: dict[str, float] = {}
        last = 0
        for point in self.curves:
            stages.setdefault(point["stage"], last)
            last = point["step"]
            for name in point.keys() - {"step", "stage", "round"}:
                lines.setdefault(name, []).append((last, point[name]))
        losses = {name.removeprefix("loss/"): lines.pop(name) for name in sorted(lines) if name.startswith("loss/")}
        return [line_chart("The held-out score", lines, stages, last), line_chart("Loss", losses, stages, last)]


def _ends(drafts: Mapping[str, Draft], values: Mapping[str, float]) -> tuple[list[str], list[str]]:
    """The images with the highest values and with the lowest, with no caption twice in either."""

    def first(names: Iterable[str]) -> list[str]:
        found: dict[str, str] = {}
        for name in names:
            found.setdefault(drafts[name].caption, name)
        return list(found.values())[:SHOWN]

    ranked, half = sorted(drafts, key=lambda name: -values[name]), (len(drafts) + 1) // 2
    return first(ranked[:half]), first(reversed(ranked[half:]))
