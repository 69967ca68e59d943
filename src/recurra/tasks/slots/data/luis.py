"""Microsoft's exports: LUIS apps, and the projects of its successor, CLU."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import Fields, JsonDocument, fields_of
from recurra.tasks.slots.data.entities import add_pattern, add_value, set_entity, tell_names
from recurra.tasks.slots.data.offsets import likely_utf16
from recurra.text.files import quote

_UNMARKED = "no example marks these entities, so they cannot be predicted"


class _Schema(NamedTuple):
    shared: frozenset[str] = frozenset()  # names that parts of several entities have
    wholes: frozenset[str] = frozenset()  # entities that have parts


_NO_SCHEMA = _Schema()


# Utterances, which both also take as a bare list


def is_label(label: Fields) -> bool:
    return label.has("startpos") or label.has("offset", "length", "category")


def spans(
    labels: list[Fields], text: str, collector: Collector, schema: _Schema = _NO_SCHEMA
) -> list[Span]:
    """The innermost of an utterance's labels."""
    found = [span for label in labels for span in _leaves(label, "", schema.shared, collector)]
    inner: list[Span] = []
    # Of two labels on one text, a part says more than its whole, and so does one with a role.
    for span in sorted(found, key=lambda s: (s.end, -s.start, s.slot in schema.wholes, not s.role)):
        if inner and span.start <= inner[-1].start:
            _note_outer(span.slot, labels[0].source, collector)
        else:
            inner.append(span)
    return likely_utf16(text, inner, labels[0].source, collector) if labels else []


def _leaves(
    label: Fields, path: str, shared: frozenset[str], collector: Collector
) -> Iterator[Span]:
    if label.has("category"):
        start = label.integer("offset")
        yield Span(label.string("category"), start, start + label.integer("length"))
    elif children := label.objects("children", "a part of an entity"):
        name = label.string("entity")
        _note_outer(name, label.source, collector)
        for child in children:
            yield from _leaves(child, f"{path}.{name}" if path else name, shared, collector)
    else:
        name, end = label.string("entity"), label.integer("endpos") + 1
        role = label.label("role") or (path if name in shared else None)
        yield Span(name, label.integer("startpos"), end, role=role)


def _note_outer(name: str, source: str, collector: Collector) -> None:
    what = f"slots cannot overlap, so {quote(name)} is left out where other entities lie inside it"
    collector.note(source, what)


def _utterances(owner: Fields, schema: _Schema, collector: Collector) -> None:
    for item in owner.items("utterances"):
        with collector.recovering():
            fields = fields_of(item, "an utterance", owner.source)
            text, intent = fields.string("text"), fields.label("intent")
            found = spans(fields.objects("entities", "an entity"), text, collector, schema)
            collector.add(text, intent, found, fields.source, fields.label("dataset"))
            if intent == "None":
                what = "'None' is an intent like any other. Name it out_of_scope to set in_scope"
                collector.note(fields.source, what)


# LUIS


def is_app(document: JsonDocument) -> bool:
    fields = document.fields
    return fields.has("luis_schema_version") or (
        fields.has("utterances") and isinstance(fields.get("intents"), list)
    )


def read_app(document: JsonDocument, collector: Collector) -> None:
    app = document.fields
    if str(app.get("luis_schema_version")).startswith("1."):
        raise DataError(
            f"{app.source}: Recurra does not read LUIS's schema 1, whose offsets count LUIS's own "
            "tokens. Give an export of schema 2 or later."
        )
    learnt = list(_with_parts(app.objects("entities", "an entity")))
    counts = Counter(entity.string("name") for entity in learnt)
    shared = frozenset(name for name in counts if counts[name] > 1)
    wholes = (*learnt, *app.objects("composites", "an entity"))
    schema = _Schema(shared, frozenset(e.string("name") for e in wholes if e.items("children")))
    _utterances(app, schema, collector)

    # Each model that needs no examples, by its name, with the entity that it is here.
    models = {name: f"builtin.{name}" for name in app.strings("bing_entities")}
    for model in app.objects("prebuiltentities", "a prebuilt entity"):
        models[model.string("name")] = f"builtin.{model.string('name')}"
    for model in app.objects("closedlists", "a list entity"):
        name = model.string("name")
        models[name] = name
        for row in model.objects("sublists", "a list's value"):
            value = row.string("canonicalform")
            add_value(name, value, [value, *row.strings("list")], row.source, collector)
    for model in app.objects("regex_entities", "a regex entity"):
        name = model.string("name")
        models[name] = name
        add_pattern(name, f"(?i){model.string('regexpattern')}", model.source, collector)
    for feature in filter(_is_active, app.objects("regex_features", "a regex")):
        add_pattern(feature.string("name"), feature.string("pattern"), feature.source, collector)

    marked = collector.slot_names()
    used = {name: name for name in models if name in marked}
    for entity in learnt:
        if (model_name := _model_of(entity, models)) and entity.string("name") in marked:
            used[entity.string("name")] = model_name
    for slot, name in used.items():
        set_entity(slot, models[name], app.source, collector)
    _phrase_lists(app, learnt, collector)

    names = [entity.string("name") for entity in learnt if not entity.items("children")]
    names += (model.string("name") for model in app.objects("patternanyentities", "an entity"))
    known = marked.union(used.values())
    tell_names(app.source, _UNMARKED, (n for n in (*names, *models) if n not in known), collector)
    if patterns := app.objects("patterns", "a pattern"):
        what = "patterns are not read. Write a few examples for each"
        collector.note(patterns[0].source, what, f"{len(patterns):,} in all")


def _with_parts(entities: list[Fields]) -> Iterator[Fields]:
    for entity in entities:
        yield entity
        if all(isinstance(child, Mapping) for child in entity.items("children")):  # or old names
            yield from _with_parts(entity.objects("children", "a part of an entity"))


def _model_of(entity: Fields, models: Mapping[str, str]) -> str | None:
    """The list, regex or prebuilt entity that a learnt one must match, or else may."""
    features = sorted(
        entity.objects("features", "a feature"), key=lambda f: not f.get("isrequired")
    )
    names = (entity.label("instanceof"), *(feature.label("modelname") for feature in features))
    return next((name for name in names if name in models), None)


def _phrase_lists(app: Fields, learnt: list[Fields], collector: Collector) -> None:
    """A phrase list joins the values of each entity that names it, or else stands alone."""
    users: dict[str | None, list[str]] = {}
    for entity in learnt:
        for feature in entity.objects("features", "a feature"):
            users.setdefault(feature.label("featurename"), []).append(entity.string("name"))
    for key in ("phraselists", "model_features"):
        for phrases in filter(_is_active, app.objects(key, "a phrase list")):
            name, words = phrases.string("name"), (phrases.label("words") or "").split(",")
            for slot in users.get(name, [name]):
                add_value(collector.entity_of(slot), None, words, phrases.source, collector)


def _is_active(feature: Fields) -> bool:
    return feature.get("activated") is not False


# CLU


def is_project(document: JsonDocument) -> bool:
    assets = document.fields.get("assets")
    return isinstance(assets, Mapping) and "utterances" in assets


def read_project(document: JsonDocument, collector: Collector) -> None:
    assets = document.fields.part("assets")
    _utterances(assets, _NO_SCHEMA, collector)
    entities = assets.objects("entities", "an entity")
    marked = collector.slot_names()
    for entity in entities:
        with collector.recovering():
            _components(entity, marked, collector)
    names = (entity.string("category") for entity in entities)
    tell_names(assets.source, _UNMARKED, (name for name in names if name not in marked), collector)


def _components(entity: Fields, marked: set[str], collector: Collector) -> None:
    name = entity.string("category")
    rows = entity.part("list").objects("sublists", "a list's value")
    patterns = entity.part("regex").objects("expressions", "a regex")
    prebuilts = [each.string("category") for each in entity.objects("prebuilts", "a prebuilt")]
    for row in rows:
        lists = row.objects("synonyms", "a language's synonyms")
        value, texts = row.string("listkey"), [text for f in lists for text in f.strings("values")]
        add_value(name, value, [value, *texts], row.source, collector)
    for pattern in patterns:
        add_pattern(name, pattern.string("regexpattern"), pattern.source, collector)
    if len(prebuilts) == 1 and name in marked and not rows and not patterns:
        set_entity(name, f"builtin.{prebuilts[0]}", entity.source, collector)
    elif name in marked:
        what = f"{quote(name)} has several components, and these prebuilt ones are left out"
        tell_names(entity.source, what, prebuilts, collector)
