"""Formats that Recurra does not read, so that a refusal can name them and say what to do."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError
from recurra.text.files import TextFile

_EXPAND = "Expand the templates into sentences, and mark each slot as [text](slot) in a table."
_REWRITE = "Write the examples as JSON Lines, with each one's intent and slots."
_SAVE = "Save it as .xlsx or CSV."
_TO_JSON = "Load it with Hugging Face's datasets, and save it with to_json()."

_BY_SUFFIX = {
    **{suffix: (f"{suffix} files", _SAVE) for suffix in (".xls", ".xlsb", ".ods", ".numbers")},
    ".parquet": ("Parquet files", _TO_JSON),
    ".arrow": ("Arrow files", _TO_JSON),
    ".spacy": ("spaCy's binary files", 'Save [text, {"entities": [[start, end, label]]}] as JSON.'),
    ".lu": ("LUIS's .lu files", "Export the app as JSON, or run `bf luis:convert`."),
    ".ann": ("brat's standoff files", "Turn them into CoNLL with brat's anntoconll.py."),
    ".chatito": ("Chatito's templates", "Generate Rasa's or Snips' JSON from them."),
    ".chatette": ("Chatette's templates", "Generate Rasa's JSON from them."),
    ".intent": ("Padatious's templates", _EXPAND),
    ".blob": ("Dialogflow CX agents", _REWRITE),
}

# A key in JSON. Inside a string, its quotes would have backslashes.
_KEY = r'[{{,]\s*+"(?:{})"\s*+:\s*+[\[{{]'.format

_BY_CONTENT = (
    (_KEY("interactionModel|languageModel"), "Alexa's interaction models", _EXPAND),
    (_KEY("sampleUtterances"), "Amazon Lex's bots", _EXPAND),
    (r'"intent"\s*+:\s*+"[^"]*+"\s*+' + _KEY("examples"), "Watson Assistant's skills", _REWRITE),
    (_KEY("dialog_nodes|counterexamples"), "Watson Assistant's skills", _REWRITE),
    (_KEY("trainingPhrases"), "the intents of Dialogflow CX or of Dialogflow's API", _REWRITE),
    (
        _KEY("paragraphs") + r'\s*+\{\s*+"(?:raw|sentences)"',
        "spaCy 2's JSON corpora",
        "Write each sentence's tokens and tags as CoNLL columns.",
    ),
    (r"^intents *:.*\n(?:.*+\n){1,20}? ++(?:- )?sentences *:", "hassil's templates", _EXPAND),
    (r"\A(?:\s*+[#;].*+)*+\s*+\[\w++\]\n.*[(\[{]", "Rhasspy's templates", _EXPAND),
    (r"\A__label__\S", "fastText's lines", "Export the examples as JSON Lines or CSV."),
    (r"\A#FORMAT=WebAnno", "WebAnno's TSV", "Export CoNLL 2002 instead."),
    (r"\AT\d++\t\S++ \d++ \d++", *_BY_SUFFIX[".ann"]),
    (
        r"""\A(?:\s*+(?:#|import |from ).*+)*+\s*+(?:\w++ *= *)?\[\s*+\(\s*+u?["']""",
        "spaCy's pairs as Python code",
        "Save the list with json.dump().",
    ),
)
_SEARCHED = 200_000  # characters


def refuse_by_name(path: PurePath, suffix: str = "") -> None:
    if found := _BY_SUFFIX.get(suffix or path.suffix.lower()):
        raise DataError(f"{path}: Recurra does not read {found[0]}. {found[1]}")


def refuse_by_members(path: PurePath, members: Iterable[PurePath]) -> None:
    if any(member.parent.name == "trainingPhrases" for member in members):
        refuse_by_name(path, ".blob")


def matches(file: TextFile) -> bool:
    return _recognise(file) is not None


def refuse(file: TextFile, _: Collector) -> None:
    raise DataError(f"{file.name}: Recurra does not read {_recognise(file)}")


def _recognise(file: TextFile) -> str | None:
    start = file.text[:_SEARCHED]
    found = (row for row in _BY_CONTENT if re.search(row[0], start, re.MULTILINE))
    return next((f"{name}. {advice}" for _, name, advice in found), None)
