"""Label Studio's tasks, and the regions that its JSON-MIN and CSV exports also hold."""

from collections.abc import Iterable, Mapping

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, fields_of
from recurra.tasks.slots.data.offsets import locate
from recurra.text.files import quote

#: What JSON-MIN adds to a task's own fields.
BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


def is_region(fields: Fields) -> bool:
    return fields.has("start") and (fields.has("labels") or fields.has("hypertextlabels"))


def spans(regions: Iterable[object], text: str, source: str, collector: Collector) -> list[Span]:
    """The slots of one task, from regions such as `{"start", "end", "text", "labels"}`."""
    found = []
    for region in regions:
        fields = fields_of(region, "a labelled region", source)
        labels = fields.strings("labels") or fields.strings("hypertextlabels")
        if len(labels) > 1:
            raise DataError(
                f"{fields.source}: the same text has {len(labels)} labels. A character can be in "
                "one slot only, so keep one of them."
            )
        if labels:
            span = Span(labels[0], fields.integer("start"), fields.integer("end"))
            found.append(locate(text, span, fields.label("text"), fields.source, collector))
        else:
            collector.note(fields.source, "skipped a region with no label")
    return found


def one_intent(names: Iterable[str], source: str) -> str | None:
    first, *others = list(dict.fromkeys(filter(None, names))) or [""]
    if others:
        raise DataError(
            f"{source}: expected one intent, but got {quote(first)} and {quote(others[0])}. "
            "Join their names into one, such as book+cancel."
        )
    return first or None


# The full export


def is_task(fields: Fields) -> bool:
    """A task with its annotations or, as cloud storage keeps them, an annotation with its task."""
    outer = fields.has("result") and isinstance(fields.get("task"), Mapping)
    return outer or (isinstance(fields.get("data"), Mapping) and not fields.has("text"))


def add_task(fields: Fields, collector: Collector) -> None:
    task, annotations = fields.part("task"), [fields]
    if not fields.has("result"):
        key = "annotations" if fields.has("annotations") else "completions"
        task, annotations = fields, fields.objects(key, "an annotation")
    done = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
    if not done:
        what = "only a model's predictions" if task.get("predictions") else "no annotation"
        collector.note(fields.source, f"skipped a task that has {what}")
        return
    if len(done) > 1:
        what = "of a task's annotations, the ground truth is used, or else the latest"
        collector.note(fields.source, what)
    chosen = max(
        done[::-1], key=lambda a: (bool(a.get("ground_truth")), a.label("updated_at") or "")
    )
    regions, choices = [], []
    for result in chosen.objects("result", "a result"):
        value = result.part("value")
        if is_region(value):
            regions.append(result)
        elif (value.has("choices") or value.has("taxonomy")) and not value.has("start"):
            choices.append(result)
        elif value.has("start") and not any(r.get("id") == result.get("id") for r in regions):
            raise DataError(
                f"{result.source}: expected a region to be marked with <Labels>, but got "
                f"{quote(result.get('type'))}. Give each region a label."
            )
        else:
            collector.note(
                result.source, f"ignored results of the type {quote(result.get('type'))}"
            )
    text = _text(task.part("data"), [*regions, *choices], collector)
    slots = spans((region.get("value") for region in regions), text, fields.source, collector)
    collector.add(text, _intent(choices, collector), slots, fields.source)


def _text(data: Fields, results: list[Fields], collector: Collector) -> str:
    """The export does not say which field was shown, but results often bear its name."""
    texts = {key: text for key in data if isinstance(text := data.get(key), str)}
    quoted = [text for result in results if (text := result.part("value").label("text"))]
    holding = [key for key in texts if all(text in texts[key] for text in quoted)] or list(texts)
    names = (collector.options.get("text_column"), *(r.label("to_name") for r in results), "text")
    if key := next((name.lower() for name in names if name and name.lower() in holding), None):
        return texts[key]
    if len(holding) == 1:
        return texts[holding[0]]
    if not texts:
        return data.string("text")  # which says what is there instead
    keys = ", ".join(map(quote, list(texts)[:8]))
    raise DataError(
        f"{data.source}: expected one sentence in a task's data, but it has {keys}. Name the "
        "sentence with --text-column."
    )


def _intent(choices: list[Fields], collector: Collector) -> str | None:
    by_name = {(result.label("from_name") or "").lower(): result for result in choices}
    wanted = (collector.options.get("intent_column") or "intent").lower()
    if len(by_name) > 1 and wanted not in by_name:
        raise DataError(
            f"{choices[0].source}: the task has the choices {', '.join(map(quote, [*by_name][:8]))}"
            ". Name the one that is the intent with --intent-column."
        )
    if not choices:
        return None
    result = by_name.get(wanted, choices[0])
    for name in by_name.keys() - {wanted} if len(by_name) > 1 else ():
        collector.note(result.source, f"ignored the choices under {quote(name)}")
    value = result.part("value")
    paths = (path if isinstance(path, list) else [path] for path in value.items("taxonomy"))
    names = [*value.strings("choices"), *("/".join(map(str, path)) for path in paths)]
    return one_intent(names, result.source)


# JSON-MIN, which is a row with the task's fields, then `id`, then the results


def is_row(row: Fields) -> bool:
    return row.has_key("annotation_id") or row.has("id", "annotator", "lead_time")


def is_unannotated(row: Fields) -> bool:
    return row.has_key("lead_time") and not any(map(row.get, BOOKKEEPING[1:]))


def skip_row(row: Fields, collector: Collector) -> None:
    collector.note(row.source, "skipped a task that has no annotation")


def choice_key(row: Fields, text_key: str) -> str | None:
    """The one result that is a single choice, whatever the project calls it."""
    keys = row.keys()
    if not (is_row(row) and row.has("id", text_key)) or keys.index(text_key) > keys.index("id"):
        return None
    results = [key for key in keys[keys.index("id") :] if key not in BOOKKEEPING]
    choices = [key for key in results if isinstance(row.get(key), str)]
    return choices[0] if len(choices) == 1 else None
