"""The steps of a run that use a large model, which is asked before validation or, to save requests, after it."""

import random
from dataclasses import replace

from fewcap.data.collection.splits import make_split
from fewcap.model.parts import ModelParts
from fewcap.runs import fitting
from fewcap.runs.asking import Answers, Questions, first_drafts, report_failures, save_answers, saved_answers
from fewcap.runs.inputs import RunInputs
from fewcap.runs.stored import draft_store, folder
from fewcap.runs.trial.results import Validation, kept_rounds
from fewcap.runtime.batching import chunks
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log, progress
from fewcap.sources.large_model import LargeModel
from fewcap.sources.protocol import CHUNK


def ask_first(run: RunInputs, large: LargeModel) -> Answers | None:
    """Ask about every image now, and write drafts as the answers arrive. None if the requests must first be chosen."""
    if (saved := saved_answers(run)) is not None:
        return saved
    questions, wanted = Questions(run, large), run.to_caption + run.split.test
    if large.remaining is not None and large.remaining < len(wanted) - len(questions.free(wanted)):
        if run.split.held_out:
            return None
        wanted = random.Random(run.settings.seed).sample(wanted, len(wanted))  # there is no model yet to choose by

    def hand_out(answers: Answers) -> None:
        if run.settings.write_captions and (drafts := first_drafts(run, run.to_caption, answers)):
            run.claim_folder()
            draft_store.hand_out(run.out, run.options.source, drafts, is_first=True)

    hand_out(answers := questions.ask(wanted, hand_out))
    if (run.out / draft_store.FIRST_DRAFTS).exists():
        log.info("First drafts are in %s. A local model now learns from them", run.out / draft_store.CAPTIONS)
    return _kept(run, large, answers)


def ask_where_unsure(run: RunInputs, large: LargeModel, model: ModelParts) -> Answers:
    """Spend the requests on the images of whose drafts the trial model is least sure."""
    questions, wanted = Questions(run, large), run.to_caption + run.split.test
    answers = questions.free(wanted)
    features, sure = run.features(wanted := [item for item in wanted if item.name not in answers]), list[float]()
    with progress("Choosing images to ask about", len(wanted)) as advance:
        for rows in chunks(range(len(wanted)), CHUNK):
            sure += model.quick_confidence(model.images(features.select(rows)))
            advance(len(rows))
    order = sorted(range(len(wanted)), key=sure.__getitem__)
    return _kept(run, large, answers | questions.ask([wanted[n] for n in order[: large.remaining]]))


def trial_model(run: RunInputs, found: Validation) -> ModelParts:
    """The run's own captioner as it was validated, from its checkpoint."""
    checkpoint = run.out / (folder.FALLBACK_CHECKPOINT if found.fell_back else folder.CHECKPOINT)
    return fitting.model_of(
        run, fitting.repeat(run, run.split, kept_rounds(found.history, found.fell_back), checkpoint)
    )


def with_answers_as_examples(run: RunInputs, answers: Answers) -> RunInputs:
    """For a collection with too few captions to hold any out. The answers stand in for them, and also judge."""
    drafts, split = first_drafts(run, run.split.undescribed, answers), run.split
    taught = [replace(item, captions=[drafts[item.name].caption]) for item in split.undescribed if item.name in drafts]
    rest = [item for item in split.undescribed if item.name not in drafts]
    try:
        new = make_split(
            sorted(split.described + taught + rest, key=lambda item: item.name), None, False, run.settings.seed
        )
    except FewcapError:
        raise FewcapError(
            f"the large model captioned {len(drafts)} images, which is too few to train a model on"
        ) from None
    return replace(run, split=replace(new, taught=frozenset(drafts)), uncaptioned=run.to_caption)


def _kept(run: RunInputs, large: LargeModel, answers: Answers) -> Answers:
    report_failures(large, answers)
    if any(answer.captions for answer in answers.values()):
        run.claim_folder()
        save_answers(run, answers)
    return answers
