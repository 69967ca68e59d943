"""One sentence as each tool would export it. The emoji makes the ways of counting differ."""

TEXT = "🛫 fly to Oslo"
POINTS, UNITS = (9, 13), (10, 14)
TOKENS = ["🛫", "fly", "to", "Oslo"]


def region(start, end):
    return {"start": start, "end": end, "text": "Oslo", "labels": ["city"]}


def annotation(*values, **keys):
    results = [{"from_name": "x", "to_name": "text", "value": value} for value in values]
    return {"result": results, **keys}


LUIS = {
    "luis_schema_version": "7.0.0",
    "intents": [{"name": "go"}],
    "entities": [
        {
            "name": "trip",
            "children": [
                {"name": "city", "features": [{"modelName": "towns"}, {"featureName": "more"}]}
            ],
        }
    ],
    "closedLists": [{"name": "towns", "subLists": [{"canonicalForm": "Oslo", "list": ["OSL"]}]}],
    "regex_entities": [{"name": "flight", "regexPattern": "[a-z]{2}[0-9]+"}],
    "prebuiltEntities": [{"name": "number", "roles": []}],
    "phraselists": [{"name": "more", "words": "Bern, Rome", "activated": True}],
    "patterns": [{"pattern": "fly to {city}", "intent": "go"}],
    "utterances": [
        {
            "text": TEXT,
            "intent": "go",
            "entities": [
                {
                    "entity": "trip",
                    "startPos": 7,
                    "endPos": 13,
                    "children": [{"entity": "city", "startPos": 10, "endPos": 13, "children": []}],
                }
            ],
        }
    ],
}
CLU_UTTERANCE = {
    "text": TEXT,
    "language": "en-us",
    "intent": "go",
    "entities": [{"category": "city", "offset": 10, "length": 4}],
}
CLU_CITY = {
    "category": "city",
    "list": {"sublists": [{"listKey": "Oslo", "synonyms": [{"values": ["OSL"]}]}]},
    "regex": {"expressions": [{"regexKey": "code", "regexPattern": "[A-Z]{3}"}]},
}
PHRASES = [
    {
        "data": [
            {"text": "🛫 "},
            {"text": "fly", "meta": "@sys.ignore"},
            {"text": " to "},
            {"text": "Oslo", "meta": "@towns", "alias": "city"},
        ],
        "isTemplate": False,
    }
]

#: Each is a file's records, and has the intent `go`.
RECORDS = {
    "doccano": {"id": 1, "text": TEXT, "cats": ["go"], "entities": [[*UNITS, "city"]]},
    "doccano-uploaded": {"id": 1, "text": TEXT, "cats": ["go"], "label": [[*POINTS, "city"]]},
    "doccano-nested": {
        "id": 1,
        "data": TEXT,
        "label": {"cats": ["go"], "entities": [[*UNITS, "city"]]},
    },
    "doccano-relations": {
        "id": 1,
        "text": TEXT,
        "intent": "go",
        "entities": [{"id": 5, "label": "city", "start_offset": 10, "end_offset": 14}],
        "relations": [],
        "Comments": [],
    },
    "spacy": [TEXT, {"entities": [[*POINTS, "city"]], "cats": {"go": 1.0, "stay": 0.0}}],
    "prodigy": {
        "text": TEXT,
        "label": "go",
        "tokens": [{"text": "🛫", "start": 0, "end": 1}],
        "spans": [{"start": 9, "end": 13, "label": "city"}],
        "answer": "accept",
    },
    "wit": {
        "text": TEXT,
        "intent": "go",
        "entities": [{"entity": "city", "start": 9, "end": 13, "value": '"Oslo"'}],
    },
    "cluener": {"text": TEXT, "intent": "go", "label": {"city": {"Oslo": [[9, 12]]}}},
    "smp": {"text": TEXT, "intent": "go", "slots": {"city": "Oslo"}},
    "tags": {"id": "0", "tokens": TOKENS, "intent": "go", "ner_tags": ["O", "O", "O", "B-city"]},
    "tags-in-a-string": {"text": TEXT, "label": "O O O B-city", "category": "go"},
    "tags-without-letters": {"words": TOKENS, "labels": ["O", "O", "O", "city"], "intent": "go"},
    "label-studio": {
        "id": 1,
        "data": {"title": "a", "text": TEXT},
        "annotations": [
            annotation({"choices": ["stay"]}),
            annotation(region(*POINTS), {"choices": ["go"]}),
            annotation(was_cancelled=True),
        ],
        "predictions": [annotation({"choices": ["stay"]})],
    },
    "label-studio-0.9": {
        "data": {"ner": TEXT},
        "completions": [annotation(region(*UNITS), {"choices": ["go"]})],
    },
    "label-studio-storage": annotation(
        region(*POINTS), {"taxonomy": [["go"]]}, task={"data": {"text": TEXT}}
    ),
    "label-studio-min": {
        "said": TEXT,
        "id": 1,
        "marks": [region(*POINTS)],
        "purpose": "go",
        "annotator": 1,
        "annotation_id": 1,
        "lead_time": 2.5,
    },
    "luis-batch": {
        "text": TEXT,
        "intent": "go",
        "entities": [{"entity": "city", "startPos": 10, "endPos": 13}],
    },
    "clu-utterances": CLU_UTTERANCE,
}

#: Whole files, by name.
DOCUMENTS = {
    **{f"{name}.json": [record] for name, record in RECORDS.items()},
    "annotator.json": {"classes": ["city"], "annotations": [RECORDS["spacy"], None]},
    "luis.json": LUIS,
    "clu.json": {"assets": {"entities": [CLU_CITY], "utterances": [CLU_UTTERANCE]}},
    "go_usersays_en.json": PHRASES,
    "early-dialogflow.json": {"name": "go", "userSays": PHRASES},
}
