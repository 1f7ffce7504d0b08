"""What a run tells the user at its start, and in its report."""

from fewcap.data.checks.split_warnings import split_warnings
from fewcap.languages.table import GENERIC
from fewcap.runs import distillation
from fewcap.runs.inputs import RunInputs
from fewcap.runs.trial.results import Validation
from fewcap.runtime.progress import log, some
from fewcap.selection.config import USUAL_PARTNER
from fewcap.settings.registry import PRETRAINED, is_pretrained
from fewcap.settings.request import WORD_LEVEL
from fewcap.settings.run_settings import Settings

NAMES = {
    "supported": "Names that nothing supports are left out, which lowers the score. "
    "--context-column gives them from your records",
    "guess": "Names are guessed, so a caption may give another image's place, person, brand or code",
}


def announce_start(run: RunInputs) -> None:
    split, settings, asked = run.split, run.settings, run.options.asked
    test = f"; {len(split.test)} to test on" if split.test else ""
    log.info("%d described images to learn from, %d undescribed and %d held out%s", *[*split.counts.values()][:3], test)
    log.info("Captions will come from %s", _sources(settings))
    is_chosen = {"captioner", "pool.captioner"} & {*asked} or settings.method != Settings.method
    word_level = [name for name in asked if name.startswith(WORD_LEVEL)]
    if (
        word_level
        and not (is_chosen or settings.pool.captioner or settings.language == GENERIC.name)
        and settings.preset in ("cpu", "gpu")
    ):
        advice = f'To use it as well, set pool.captioner = "{USUAL_PARTNER}"'
        log.warning(
            "The pretrained captioner is off, since only a word-level one follows %s. %s", some(word_level), advice
        )
    if settings.language == GENERIC.name:
        log.info("The captions are not English, so their graphs are of words alone, and drafts will be plainer")
    for notice in warnings(run) if split.held_out else ():
        log.warning("%s", notice)


def warnings(run: RunInputs) -> list[str]:
    """Of a split that is too small, and of a length limit that is too short."""
    most, words = run.settings.decoding.max_length - 1, run.settings.recipe.language.words
    lengths = [len(words(text)) for item in run.split.described for text in item.captions]
    if most < 0 or 10 * (cut := sum(length > most for length in lengths)) <= len(lengths):
        return split_warnings(run.split)
    advice = "so new captions may stop short; set decoding.max_length to 0 to follow the captions"
    return [
        *split_warnings(run.split),
        f"{cut} of {len(lengths)} captions have over {most} words and are cut, {advice}",
    ]


def after_training(run: RunInputs, found: Validation) -> list[str]:
    notices = ["Training on the undescribed images did harm, so it was undone"] * found.fell_back
    notices += [of_plain_drafts(run.settings)] * bool(found.plain)
    if teacher := run.options.teacher:
        notices.append(distillation.tell({"run": teacher.resolve().name, "drafts": len(run.taught)}))
    return [*notices, NAMES[found.names]] if found.names else notices


def of_plain_drafts(settings: Settings) -> str:
    said = "Your captions are freely written, so the guided captioner's drafts will be plain, and many false or broken."
    if settings.language == GENERIC.name or settings.pool.captioner:
        return f"{said} A large model does far better: see --endpoint"
    return f"{said} The default captioner does better, and a large model far better: see --endpoint"


def of_answers(run: RunInputs, model: str, answered: int) -> str:
    basis = "against its answers, since too few captions are yours" if run.split.taught else "without those answers"
    counts = f"{answered} of {len(run.to_caption)} images"
    return f"{model} captioned {counts}. The held-out score is the local model's, {basis}."


def _sources(settings: Settings) -> str:
    names = [
        f"a pretrained model{'' if name == PRETRAINED else f' ({name})'}"
        if is_pretrained(name)
        else f"the {name} captioner"
        for name in filter(None, (settings.pool.captioner, settings.captioner))
    ]
    *others, last = names + ["the captions of similar described images"] * bool(settings.decoding.precedent)
    others = [settings.large_model, *others] if settings.large_model else others
    return f"{', '.join(others)} and {last}" if others else last
