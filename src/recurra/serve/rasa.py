"""Predictions and button payloads in the shape of Rasa's `/model/parse`."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field

from recurra.serve.schemas import Record, Refusal, parse_json

_FALLBACK = "nlu_fallback"
# Rasa's names for what a bot does not handle. A model that has learnt one may answer with it.
_UNHANDLED = ("out_of_scope", _FALLBACK)
# Rasa gives a fallback the threshold of its FallbackClassifier, and this is the default.
_FALLBACK_CONFIDENCE = 0.3
_RANKED = 10
_NO_INTENT = {"name": None, "confidence": 0.0}
_SAME_IN_RASA: Sequence[str] = (
    "start",
    "end",
    "value",
    "role",
    "group",
    "resolved",
    "unit",
    "exact",
)
_PAYLOAD = re.compile(r"/([^{@]+)(?:@([\d.]+)\s*)?(\{.+\})?", re.ASCII | re.DOTALL)
_PLAIN_NAME = re.compile(r"\S+")
_MAX_PAYLOAD_VALUES = 256


class Intent(BaseModel):
    name: str | None = Field(description="Null for a model without intents.")
    confidence: float
    full_retrieval_intent_name: str | None = Field(None, description="Such as `faq/hours`.")


class Entity(BaseModel):
    entity: str
    start: int
    end: int
    value: Any = Field(description="A string or a number, or any JSON value of a button's.")
    confidence_entity: float
    extractor: str
    role: str | None = None
    group: str | None = None
    resolved: bool | None = Field(None, description="Only with a kind or a closed list.")
    exact: bool | None = Field(None, description="Whether the text is the closed list's entry.")
    unit: str | None = Field(None, description="The currency of money.")


class ParseResult(BaseModel):
    text: str
    intent: Intent
    intent_ranking: list[Intent]
    entities: list[Entity]
    response_selector: dict[str, Any] = Field({}, description="For intents such as `faq/hours`.")


def from_prediction(prediction: Record, fallback: Mapping[str, float]) -> Record:
    """Rasa's answer, from the JSON of a slot model's prediction that ranks all of `faq/...`.

    `fallback` has the thresholds of the project's FallbackClassifier, if it had one.
    """
    # To Rasa, faq/hours is the intent faq and one of its responses.
    groups: dict[str, dict[str, float]] = {}
    for ranked in prediction["ranking"]:
        full = ranked["intent"]
        groups.setdefault(full.partition("/")[0] or full, {})[full] = ranked["confidence"]
    ranking: list[Record] = [
        {"name": name, "confidence": min(sum(group.values()), 1.0)}
        for name, group in groups.items()
    ]
    ranking.sort(key=lambda intent: intent["confidence"], reverse=True)
    names = [each["name"] for each in ranking]
    selected = {name: _selection(groups[name]) for name in names if set(groups[name]) != {name}}
    del ranking[_RANKED:]
    intent = ranking[0] if ranking else _NO_INTENT
    is_foreign = not prediction["in_scope"] and intent["name"] not in _UNHANDLED
    if is_foreign or _is_unsure(ranking, fallback):
        intent = {"name": _FALLBACK, "confidence": fallback.get("threshold", _FALLBACK_CONFIDENCE)}
        ranking.insert(0, intent)
    elif own := selected.get(intent["name"]):
        intent = {**intent, "full_retrieval_intent_name": own["response"]["intent_response_key"]}
    result = _result(prediction["text"], intent, ranking, list(map(_entity, prediction["slots"])))
    if selected:
        # Clients read the selector of one intent or the default one, as their pipeline had.
        result["response_selector"] = {
            "all_retrieval_intents": sorted(selected),
            "default": next(iter(selected.values())),
            **selected,
        }
    return result


def _is_unsure(ranking: list[Record], fallback: Mapping[str, float]) -> bool:
    match [intent["confidence"] for intent in ranking]:
        case [best, *_] if best < fallback.get("threshold", 0):
            return True
        case [best, second, *_]:
            return bool(best - second < fallback.get("ambiguity_threshold", 0))
    return False


def from_payload(text: str, intents: Container[str]) -> Record | None:
    """Rasa's answer to `/name@confidence{"entity": "value"}`, or None for any other text.

    A model knows only the intents that have examples, and a button may name others. So any one
    word is taken for an intent.
    """
    text = text.strip()
    match = _PAYLOAD.match(text)
    name = match[1].strip() if match else ""
    if not match or not (_PLAIN_NAME.fullmatch(name) or name in intents):
        return None
    intent = {"name": name, "confidence": _confidence(match[2] or "1")}
    start, end = match.span(3)
    slots = [
        {"slot": slot, "start": start, "end": end, "value": value, "confidence": 1.0}
        for slot, value in _values(match[3] or "{}")
    ]
    return _result(text, intent, [intent], [_entity(s, "RegexMessageHandler") for s in slots])


def _result(text: str, intent: Record, ranking: list[Record], entities: list[Record]) -> Record:
    return {"text": text, "intent": intent, "intent_ranking": ranking, "entities": entities}


def _entity(slot: Record, extractor: str = "Recurra") -> Record:
    return {
        "entity": slot["slot"],
        **{key: slot[key] for key in _SAME_IN_RASA if key in slot},
        "confidence_entity": slot["confidence"],
        "extractor": extractor,
    }


def _selection(group: dict[str, float]) -> Record:
    """A response selector's answer. Its confidences are shares of the intent's."""
    total = sum(group.values()) or 1.0
    ranking = [{"intent_response_key": k, "confidence": c / total} for k, c in group.items()]
    return {
        "response": {**ranking[0], "utter_action": f"utter_{next(iter(group))}"},
        "ranking": ranking[:_RANKED],
    }


def _confidence(digits: str) -> float:
    try:
        return min(float(digits), 1.0)
    except ValueError:
        return 0.0


def _values(source: str) -> list[tuple[str, Any]]:
    """A list gives an entity for each item. As in Rasa, malformed JSON gives none."""
    try:
        fields = parse_json(source)
    except ValueError:
        return []
    values = [
        (slot, value)
        for slot, given in fields.items()
        for value in (given if isinstance(given, list) else [given])
    ]
    if len(values) > _MAX_PAYLOAD_VALUES:
        raise Refusal(
            422,
            f"Expected a button's payload to have at most {_MAX_PAYLOAD_VALUES} values, "
            f"but it has {len(values):,}.",
        )
    return values
