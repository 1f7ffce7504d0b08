"""A whole run of several fields: choices first, then tags, then each text with what is known of its row by then."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts, write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.reading import Collection
from fewcap.model.fields.agreement import Agreement
from fewcap.model.fields.asking import answers_for
from fewcap.model.fields.field import Field
from fewcap.model.fields.parts import save_vectors
from fewcap.model.fields.schema import has_fields
from fewcap.runs.asking import Answers
from fewcap.runs.fields.asking import FieldAnswers, ask_for_rows
from fewcap.runs.fields.collection import FieldsCollection, write_rows
from fewcap.runs.fields.inputs import FieldsInputs
from fewcap.runs.fields.labelling import learn_labels
from fewcap.runs.fields.options import Kinds, flags_of
from fewcap.runs.fields.reading import read_table
from fewcap.runs.fields.reporting import write_report
from fewcap.runs.inputs import RunOptions
from fewcap.runs.starting import start
from fewcap.runs.stored.draft_store import HELD_OUT_CAPTIONS, TEST_CAPTIONS, hand_out, read_for_review, write_for_review
from fewcap.runs.stored.folder import FILES, FORMAT_VERSION, METRICS, RUN
from fewcap.runs.stored.run_json import record_of
from fewcap.runtime import processes
from fewcap.runtime.config import flatten
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log, some
from fewcap.runtime.storage import write_json
from fewcap.selection.checks.rules import Rules
from fewcap.settings.request import Request

T = TypeVar("T")
Rows = dict[str, dict[str, Draft]]  # the drafts so far, by image and field


def train_fields(
    out: Path, kinds: Kinds, request: Request, rules: Mapping[str, Mapping[str, Any]], options: RunOptions
) -> None:
    """Begin or resume the run. A field is skipped if its folder is finished."""
    assert options.source
    table = processes.on_first(read_table, options.source, kinds, True)
    warn_of(table.problems)
    run, large = FieldsInputs.of(out, options.source, table, kinds, request, rules), options.large_model
    if (out / METRICS).exists():
        _check_folder(run)
        log.info("The run in %s has already finished", out)
        if large:  # which is asked again where it failed
            _first(lambda: FieldsCollection(out, run.source, large=large).update())
        return
    for earlier in filter(None, (options.after, options.teacher)):
        if not (has_fields(earlier) and (earlier / METRICS).exists()):
            raise FewcapError(f"{earlier}: with --field, --after and --teacher need a finished run of fields")
    with ExitStack() as held:
        processes.on_first(held.enter_context, _holding(run))
        for field in run.schema.fields:
            log.info("%s is %s, learned from %d cells", field.name, field.describe(), len(run.table.cells(field.name)))
        run.features(list(run.given))  # now, while all the processes can share the work
        answers = _first(ask_for_rows, run, large) if large else Answers()
        _first(_claim, run)
        rows: Rows = {name: {} for name in run.given}
        for number, field in enumerate(run.schema.in_order, start=1):
            if not processes.broadcast((out / field.folder / METRICS).exists()):
                log.info("Field %d of %d: %s", number, len(kinds), field.name)
                said = dict(zip(answers, answers_for(run.schema, field, list(answers.values())), strict=True))
                if field.kind == "text":
                    _learn_text(run, field, rows, said, options)
                else:
                    _first(learn_labels, run, field, said)
            rows = _first(_settled, run, field, rows)
        _first(_finish, run)


def _first(step: Callable[..., T], *arguments: Any) -> T:
    """Only the first process takes this step, and without the others' help."""

    def alone() -> T:
        with processes.alone():
            return step(*arguments)

    return processes.on_first(alone)


@contextmanager
def _holding(run: FieldsInputs) -> Iterator[None]:
    _check_folder(run)
    try:
        run.out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(run.out / ".lock").acquire(timeout=0)
    except Timeout:
        raise FewcapError(f"{run.out}: another run is writing here") from None
    with lock:
        yield


def _check_folder(run: FieldsInputs) -> None:
    if not has_fields(out := run.out) or not (out / RUN).exists():
        if taken := [name for name in (RUN, *FILES, *(f.folder for f in run.schema.fields)) if (out / name).exists()]:
            raise FewcapError(f"{out}: a run would replace {some(taken)}; choose another --out")
    elif record_of(out, RUN).get("data") != run.digest:
        raise FewcapError(
            f"{out}: holds a run with other fields, settings or cells; choose another --out, or delete it"
        )


def _claim(run: FieldsInputs) -> None:
    vectors = run.pooled(list(run.schema.rows))
    run.schema.save(run.out)
    began = {"settings": asdict(run.settings), "backbone": asdict(run.cache.backbone.id), "data": run.digest}
    asked = {
        "asked": [name for name in run.asked if name not in asdict(Rules())],
        "fields": flags_of(run.schema.fields),
    }
    write_json(run.out / RUN, {"format_version": FORMAT_VERSION, **began, **asked})
    save_vectors(run.out, vectors)
    write_for_review(run.out, run.source, {})


def _learn_text(run: FieldsInputs, field: Field, rows: Rows, answers: Answers, options: RunOptions) -> None:
    """It is an ordinary run, whose known fields are the row's other cells and drafts."""
    request, source, large = run.requests[field.name], run.source.for_field(field.name), options.large_model
    items = [
        replace(i, context=run.schema.known(field, run.given[i.name], rows[i.name]))
        for i in run.table.columns[field.name]
    ]
    after, teacher = (
        one / field.folder if one and (one / field.folder / RUN).exists() else None
        for one in (options.after, options.teacher)
    )
    said = large and FieldAnswers(large.model, {source.folder / name: answer for name, answer in answers.items()})
    options = replace(
        options, source=source, asked=list(flatten(request.asked)), after=after, teacher=teacher, large_model=said
    )
    run.cache.backbone.unload()
    start(
        run.out / field.folder,
        source,
        request,
        options,
        lambda: Collection([i for i in items if (source.folder / i.name).exists() or i.captions], []),
    )


def _settled(run: FieldsInputs, field: Field, rows: Rows) -> Rows:
    """Make the field's drafts agree with their rows, in each file that has any, and add them to `rows`."""
    out, agreement = run.out / field.folder, Agreement(run.schema)
    for file in (CAPTIONS, HELD_OUT_CAPTIONS, TEST_CAPTIONS):
        drafts, settled = read_for_review(out)[1] if file == CAPTIONS else read_drafts(out / file), {}
        for name, draft in drafts.items():
            given = run.given.get(name, {})
            if field.name in given and field.kind != "text":  # a left-out guess, which is scored with no hint
                settled[name] = draft
                continue
            known = {key: one.caption for key, one in rows.get(name, {}).items() if one.caption} | given
            known.pop(field.name, None)
            settled[name] = agreement.settle({field.name: draft}, known)[field.name]
            rows.setdefault(name, {})[field.name] = settled[name]
        if settled != drafts and file == CAPTIONS:
            hand_out(out, run.source.for_field(field.name), settled)
        elif settled != drafts:
            write_drafts(out / file, settled)
    return rows


def _finish(run: FieldsInputs) -> None:
    drafts = {field.name: read_drafts(run.out / field.folder / CAPTIONS) for field in run.schema.fields}
    write_rows(run.out, drafts)
    write_json(run.out / METRICS, {"format_version": FORMAT_VERSION, "fields": write_report(run, drafts)})
