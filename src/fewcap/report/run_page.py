"""A run's report.html."""

import random
from collections.abc import Iterable, Mapping

from markupsafe import Markup

from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import by_kind
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.report.charts import line_chart
from fewcap.report.rendering import embedded, render
from fewcap.report.summary import RunSummary
from fewcap.report.verdict import interval_of, verdict

SHOWN, SIDE, MOST_PROBLEMS = 6, 224, 50


def run_page(run: RunSummary) -> str:
    return RunPage(**vars(run)).html()


class RunPage(RunSummary):
    def html(self) -> str:
        scorer = CiderD([[tokenize(text) for text in self.references[name]] for name in self.held_out])
        scores = scorer.scores([tokenize(draft.caption) for draft in self.held_out.values()])
        interval = interval_of(100 * scores)
        return render(
            "run.html",
            run=self,
            name=self.out.resolve().name,
            metrics=self.metrics,
            trained_on_undescribed=any(record["undescribed"] for record in self.metrics["history"]),
            interval=(max(interval[0], 0), min(interval[1], 1000)),
            galleries=self._galleries(),
            verdict=verdict(self, interval),
            charts=self._charts(),
            problems=by_kind(self.problems),
            most=MOST_PROBLEMS,
        )

    def _galleries(self) -> dict[str, list[tuple[str, str, str, str, list[str]]]]:
        """For each image: the picture, its name, the draft, any caption of the user's, and notes."""

        def show(name: str, draft: Draft) -> tuple[str, str, str, str, list[str]]:
            own = "" if draft is self.drafts.get(name) else self.references[name][0]
            notes = [] if own else [f"Confidence {draft.confidence:.2f} of 1", *draft.flag_notes()]
            return embedded(self.images / name, SIDE, self.bands), name, draft.caption, own, notes

        def sample(drafts: Mapping[str, Draft]) -> list[str]:
            return random.Random(1).sample(list(drafts), min(2 * SHOWN, len(drafts)))

        sure, unsure = _ends(self.drafts)
        groups = {
            "Held-out drafts, beside your own captions": (self.held_out, sample(self.held_out)),
            "A random sample of the new drafts": (self.drafts, sample(self.drafts)),
            "The most confident": (self.drafts, sure),
            "The least confident": (self.drafts, unsure),
        }
        return {title: [show(name, drafts[name]) for name in names] for title, (drafts, names) in groups.items()}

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
        score = [] if self.metrics.get("suggested") else [line_chart("The held-out score", lines, stages, last)]
        return [*score, line_chart("Loss", losses, stages, last)]


def _ends(drafts: Mapping[str, Draft]) -> tuple[list[str], list[str]]:
    """The most confident drafts and the least, with no caption twice in either."""

    def first(names: Iterable[str]) -> list[str]:
        found: dict[str, str] = {}
        for name in names:
            found.setdefault(drafts[name].caption, name)
        return list(found.values())[:SHOWN]

    ranked, half = sorted(drafts, key=lambda name: -drafts[name].confidence), (len(drafts) + 1) // 2
    return first(ranked[:half]), first(reversed(ranked[half:]))
