"""Write a tiny model of every kind, plain and in int8, each with its answers.

Run it only with a released version, once for each new model format. From `tests/`:

    PYTHONPATH=RELEASE/src python -m released.write_models [NAME...]

Files are named after their format, and one that exists is never replaced. All the data is made up.
"""

import json
import math
import random
import string
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageOps
from released.answers import INPUTS, MODELS, TOLERANCE, ask, differences
from safetensors import safe_open

import recurra
from recurra import modelfile
from recurra.export import to_int8
from recurra.graph import cell, sigmoid, tanh
from support import lm_data, ocr_data, speech_data, translate_data, tree_data

CLOCK = {"now": "2026-10-14T10:00", "timezone": "Asia/Taipei"}
ODD = ["", " ", "?!…", "zorp blick wug", "-4", "1,500", "Café Zürich", "👍🏽 🇹🇼", "魑魅魍魉"]

FILLERS = {
    "origin": ["Oslo", "Taipei", "New York", "Paris", "NYC", "São Paulo"],
    "date": ["tomorrow", "next Friday", "November 2nd", "May 3rd", "tmrw"],
    "count": ["2", "3", "two", "four", "12", "2.5", "a couple"],
    "hotel": ["Ritz", "Grand Hotel", "Paris", "Blue Bay Inn"],
    "code": ["AB-123", "XY-907", "QR-555", "LM-204"],
    "城市": ["北京", "上海", "台北", "哈尔滨", "帝都"],
    "日期": ["明天", "下周五", "十一月二号"],
    "数量": ["两", "三", "5"],
    "name": ["Ada Quill", "Bo Marsh", "Cy Thorne"],
    "phone": ["202-555-0143", "+1 202 555 0178", "(202) 555-0111", "2025550199"],
    "email": ["ada.quill@example.com", "bo77@example.org", "cy_t@mail.example.net"],
    "card": ["4111 1111 1111 1111", "4000000000000002"],
}
FILLERS["destination"] = FILLERS["origin"]
MARKUP = {
    "origin": '{"entity": "city", "role": "from"}',
    "destination": '{"entity": "city", "role": "to"}',
    "count": '{"entity": "count", "group": "1"}',
    "城市": '{"entity": "city", "role": "to"}',
    "日期": "(date)",
    "数量": '{"entity": "count", "group": "1"}',
}
ENGLISH = {
    "book": [
        "fly from {origin} to {destination} {date}",
        "book {count} seats to {destination}",
        "leave {origin} {date}, please",
    ],
    "stay": ["a room at {hotel} for {count} nights", "stay at {hotel} {date}"],
    "cancel": ["cancel booking {code}", "please drop {code}!"],
}
CHINESE = {
    "book": ["{日期}去{城市}", "订{数量}张去{城市}的票"],
    "stay": ["我想在{城市}住酒店"],
    "cancel": ["取消订单{code}"],
}
MIXED = {intent: ENGLISH[intent] + CHINESE[intent] for intent in ENGLISH}
CONTACTS = {
    "call": ["call {name} on {phone}", "my number is {phone}", "ring 202-555-0100 for me"],
    "write": ["write to {email}", "{name} is at {email}", "copy help@example.com in"],
    "pay": ["charge card {card}", "pay with {card} for order 88213377"],
}
BLOCKS = """
- intent: stay
  examples: |
    - stay at [the Grand](hotel:Grand Hotel) tonight
    - a room at [NYC](hotel:NYC Suites)
    - a room at [the Grand](hotel:Grand Hotel)
- intent: greet
  examples: |
    - hello
    - hello there
    - 你好
    - :)
- intent: out_of_scope
  examples: |
    - tell me a joke
    - tell me a story
    - sing me a song
- synonym: New York
  examples: |
    - NYC
    - big apple
- synonym: 北京
  examples: |
    - 帝都
- synonym: tomorrow
  examples: |
    - tmrw
- synonym: "2"
  examples: |
    - a couple
- lookup: city
  examples: |
    - Rio de Janeiro
    - Rio
    - big apple
    - San Remo
    - Paris
    - Zürich
    - 乌鲁木齐
- lookup: hotel
  examples: |
    - San Remo
    - Paris
    - Old Mill Guest House
- regex: code
  examples: |
    - [A-Z]{2}-\\d{3}
    - ref\\d+
"""
TRIPS = [
    "fly from Oslo to New York next Friday",
    "FLY from ＮＹＣ to São Paulo tmrw!!",
    "book a couple seats to Lisbon",
    "book -4 seats to Zürich 👍",
    "book 1,500 seats to Sao Paulo",
    "book 2.5 seats to Paris",
    "leave Taipei November 2nd, please",
    "stay at Blue Bay Inn tomorrow",
    "cancel booking ZZ-981",
    "what is the capital of Peru",
]
MIXED_TRIPS = [
    "fly from Rio de Janeiro to San Remo May 3rd",
    "fly from Rio de to Big  Apple tomorrow",
    "leave Paris February 30, please",
    "a room at San Remo for two nights",
    "a room at Old Mill Guest House for 3 nights",
    "a room at Paris for four nights",
    "a room at NYC",
    "stay at THE GRAND tomorrow",
    "please drop ref20931!",
    "Rio de Janeiro",
    "kk-777 zorp",
    "下周五去乌鲁木齐",
    "订两张去帝都的票。",
    "明天去New York",
    "我想在广州住酒店",
    "取消订单ab-321",
    "今天天气怎么样",
    "tell me a joke",
    "hello",
    ":)",
    "the seats of my old car need a good wash before winter",
    "book two seats to " + "Llanfair" * 8,
]
CONTACT_TEXTS = [
    "call Ada Quill on 202-555-0143",
    "call Di Fenn on 303-555-0167",
    "my number is +1 202 555 0178",
    "my number is 2025550199",
    "my number is (415) 555-0122",
    "ring 202-555-0100 for me",
    "write to ada.quill@example.com",
    "write to di.fenn@example.org",
    "copy help@example.com in",
    "charge card 4111 1111 1111 1111",
    "pay with 5555555555554444 for order 88213377",
]


@cell(state="h")
def minimal(w, x, h):
    f = sigmoid(w.f(x, h))
    return (1 - f) * h + f * tanh(w.n(x, f * h))


def cases(inputs, call="predict", **options):
    return [{"call": call, "input": given, "options": options} for given in inputs]


def slot_cases(texts, **options):
    return cases(texts, tokens=True, **options) + cases(ODD, **options)


def sentences(templates, repeats, marked=True):
    """Each intent with each of its templates, filled `repeats` times in Rasa's markup."""
    draw = random.Random(0)
    for intent, own in templates.items():
        for template in own * repeats:
            values = {name: draw.choice(choices) for name, choices in FILLERS.items()}
            if marked:
                values = {k: f"[{v}]{MARKUP.get(k, f'({k})')}" for k, v in values.items()}
            yield intent, template.format_map(values)


def rasa(folder, examples, blocks=""):
    items = (f"- intent: {intent}\n  examples: |\n    - {text}\n" for intent, text in examples)
    path = folder / "nlu.yml"
    path.write_text(f"nlu:\n{''.join(items)}{blocks}", "utf-8")
    return path


def glove(folder, words):
    rng = np.random.default_rng(0)
    rows = (" ".join([word, *(f"{x:.3f}" for x in rng.normal(size=12))]) for word in words)
    path = folder / "glove.txt"
    path.write_text("\n".join(rows) + "\n", "utf-8")
    return str(path)


def train_slots(data, **settings):
    return recurra.train("slots", data, hidden=8, learning_rate=0.02, **settings)


def slots_full(folder):
    """Every feature, and enough examples to calibrate the scope."""
    data = rasa(folder, sentences(MIXED, 9), BLOCKS)
    model = train_slots(data, kinds={"date": "date", "count": "number"})
    texts = TRIPS + MIXED_TRIPS
    # Several thresholds pin a sentence's fit, which no answer shows.
    stricter = [
        case
        for share in (0, 0.1, 0.3)
        for case in cases(
            ["cancel booking AB-123", "please cancel my booking", "a room at Ritz", "?"],
            "predict_at_threshold",
            share=share,
        )
    ]
    return model, slot_cases(texts, **CLOCK) + stricter


def slots_vectors(folder):
    words = "fly from to book seats oslo paris lisbon zurich cafe new york room stay 北 京 2"
    vectors = glove(folder, [*words.split(), *string.ascii_lowercase[:12]])
    model = train_slots(rasa(folder, sentences(ENGLISH, 4)), vectors=vectors)
    return model, slot_cases([*TRIPS, "fly from Lisbon to Parisabad", "book 2 seats to 北京"])


def slots_deep_gru(folder):
    """Validation data gives it a fitted calibration."""
    examples = list(sentences(ENGLISH, 12))
    (folder / "valid").mkdir()
    valid = rasa(folder / "valid", examples[::2])
    model = train_slots(rasa(folder, examples[1::2]), valid=valid, cell="gru", layers=2)
    return model, slot_cases(TRIPS)


def slots_one_way(folder):
    """With a cell of the user's own."""
    model = train_slots(rasa(folder, sentences(MIXED, 3)), cell=minimal, one_way=True)
    return model, slot_cases([*TRIPS, "明天去上海"])


def slots_no_cell(folder):
    model = train_slots(rasa(folder, sentences(ENGLISH, 4)), cell="none", layers=2)
    return model, slot_cases(TRIPS)


def slots_intents_only(folder):
    model = train_slots(rasa(folder, sentences(MIXED, 3, marked=False)))
    return model, slot_cases([*TRIPS, "明天去上海"])


def slots_no_intents(folder):
    path = folder / "table.tsv"
    path.write_text("\n".join(["text", *(text for _, text in sentences(ENGLISH, 4))]), "utf-8")
    return train_slots(path), slot_cases(TRIPS)


def slots_contacts(folder):
    """Telephone numbers, e-mail addresses and long runs of digits, in slots and outside them."""
    return train_slots(rasa(folder, sentences(CONTACTS, 5))), slot_cases(CONTACT_TEXTS)


def word_cases():
    blanks = [
        "Ann grew up in ___ and so now speaks fluent Spanish",
        "Eve grew up in Italy long ago and so now speaks fluent",
        "Zoë GREW up in France ___",
        "Bob grew up in Spain and so now speaks fluent Spanish\nMax",
    ]
    return [
        *cases(blanks, top=2),
        *cases(ODD, top=1),
        *cases(["Max grew up in Spain ___ speaks"], choices=["and so now", "and so", "in Peru"]),
        *cases([lm_data.text(5, seed=1), lm_data.text(5, seed=2) + "Zoë grew up"], "evaluate"),
        *cases(["Ann grew up in France", "Eve grew"], "generate", length=12, temperature=0),
    ]


def lm_text():
    """Its names, countries and gaps are of unequal frequency, so that no two fillers tie."""
    return lm_data.text(150) + "Ann grew up in Spain and so now speaks fluent Spanish\n" * 25


def lm_recurrent(folder):
    model = recurra.train("lm", lm_text(), unit="word", hidden=16, epochs=20, window=16, batch=8)
    return model, word_cases()


def lm_projected(folder):
    """Two layers, which are wider than the embedding."""
    settings = {"cell": "gru", "hidden": 36, "layers": 2, "epochs": 12, "window": 16, "batch": 8}
    return recurra.train("lm", lm_text(), unit="word", **settings), word_cases()


def lm_ngram(folder):
    """After an unknown word its best tokens tie, so odd inputs also come with choices."""
    model = recurra.train("lm", lm_text(), unit="word", ngram=3)
    return model, word_cases() + cases(ODD, choices=["and", "grew up", "Peru"])


def lm_characters(folder):
    text = "".join(f"{target}\n" for _, target in translate_data.pairs()[:150])
    model = recurra.train("lm", text, unit="char", hidden=12, epochs=20, window=16, batch=8)
    return model, [
        *cases(["在台___，我买两本书。", "在家，他", *ODD], top=1),
        *cases(["在家，我买两___。"], choices=["本书", "只书", "条鱼"]),
        *cases(["在台北，我们卖三只猫。\n在家，你要五本书吗？\n"], "evaluate"),
        *cases(["在奥"], "generate", length=12, temperature=0),
    ]


def stored_inputs(savers):
    """Cases for files in `inputs/`, each of which is written only if it is missing."""
    for name, save in savers.items():
        if not (INPUTS / name).exists():
            save(INPUTS / name)
    return cases(savers, "predict_file")


def ocr(folder):
    model = recurra.train("ocr", ocr_data.write_data(folder, 96), hidden=8, epochs=30)
    return model, stored_inputs(
        {
            "digits.png": ocr_data.render("2347").save,
            "two-words.png": ocr_data.render("7é3 北42", 24).save,
            "light-on-dark.png": ImageOps.invert(ocr_data.render("4423")).convert("RGB").save,
            "blank.png": Image.new("L", (60, 30), "white").save,
        }
    )


def speech(folder):
    def saver(samples, rate):
        return lambda path: soundfile.write(path, samples, rate)

    model = recurra.train("speech", speech_data.write_data(folder, 90), hidden=8, epochs=60)
    return model, stored_inputs(
        {
            "up.wav": saver(speech_data.say("up"), 8000),
            "three-words.wav": saver(speech_data.say("off 北京 up"), 8000),
            "resampled.flac": saver(speech_data.say("北京", 22050), 22050),
            "silence.flac": saver(np.zeros(2000), 8000),
        }
    )


def translation_cases():
    texts = [source for source, _ in translate_data.unseen()[:4]]
    return cases([*texts, "WE buy twö cats at home.", *ODD]) + cases(texts, beam=1)


def translate(folder):
    settings = {"hidden": 16, "epochs": 20, "merges": 60, "dropout": 0}
    return recurra.train("translate", translate_data.pairs()[:300], **settings), translation_cases()


def translate_plain(folder):
    settings = {"hidden": 16, "layers": 1, "epochs": 20, "merges": 60, "dropout": 0}
    settings |= {"cell": "gru", "one_way": True, "attention": False}
    return recurra.train("translate", translate_data.pairs()[:300], **settings), translation_cases()


def tree_cases():
    texts = ["(not (the good))", "(the film (not awful) plot)", "It isn't great.", "(not superb)"]
    return cases(tree_data.trees(3, seed=1), top=2) + cases([*texts, "不好", "goodish", *ODD])


def tree(folder):
    settings = {"hidden": 8, "epochs": 12, "learning_rate": 0.02}
    return recurra.train("tree", tree_data.trees(200), **settings), tree_cases()


def tree_vectors(folder):
    words = [*tree_data.GOOD, *tree_data.BAD, "not", "film", "superb", "cafe", "i", "s", "h"]
    settings = {"cell": "recursive", "hidden": 8, "layers": 2, "epochs": 12, "learning_rate": 0.02}
    model = recurra.train("tree", tree_data.trees(200), vectors=glove(folder, words), **settings)
    return model, tree_cases()


MAKERS = [
    slots_full,
    slots_vectors,
    slots_deep_gru,
    slots_one_way,
    slots_no_cell,
    slots_intents_only,
    slots_no_intents,
    slots_contacts,
    lm_recurrent,
    lm_projected,
    lm_ngram,
    lm_characters,
    ocr,
    speech,
    translate,
    translate_plain,
    tree,
    tree_vectors,
]


def shaken(path, size, seed):
    """The model with each weight changed at random, by about `size` of itself."""
    file, rng = modelfile.read(path), np.random.default_rng(seed)
    tensors = {
        name: (t * rng.normal(1, size, t.shape)).astype(t.dtype) if t.dtype == np.float32 else t
        for name, t in file.tensors.items()
    }
    copy = path.with_suffix(".shaken")
    modelfile.write(copy, modelfile.ModelFile(file.task, file.settings, tensors))
    return recurra.load(copy)


def has_near_tie(model, case):
    """Whether two fillers are about as likely. Shaking cannot tell, as an n-gram has no weights."""
    if "top" not in case["options"] or case["input"].startswith("("):
        return False
    ranking = model.predict(case["input"], top=case["options"]["top"] + 1).ranking
    return any(
        math.isclose(a.probability, b.probability, rel_tol=1e-3) for a, b in pairwise(ranking)
    )


def rounded(digits):
    return round(float(digits), 6)


def steady_cases(path, asked):
    """The cases with their answers, less those that another processor's rounding might change."""
    model = recurra.load(path)
    # Slight shaking must leave the numbers, and far more of it must leave every choice.
    rivals = [(shaken(path, 3e-7, seed), TOLERANCE / 4) for seed in range(2)]
    rivals += [(shaken(path, 1e-4, seed), math.inf) for seed in range(4)]
    for case in asked:
        answer = ask(model, case)
        moved = (any(differences(ask(rival, case), answer, limit)) for rival, limit in rivals)
        if has_near_tie(model, case) or any(moved):
            print(f"  left out as unsteady: {case}")
        else:
            yield case | {"answer": json.loads(json.dumps(answer), parse_float=rounded)}


def keep(path, name, asked):
    with safe_open(path, "np") as file:
        number = json.loads(file.metadata()["recurra"])["format"]
    target = MODELS / f"{name}.format-{number}{'-int8' * (path.stem == 'int8')}.recurra"
    if target.exists():
        print(f"  {target.name} exists, and is left as it is")
        return
    lines = [json.dumps(case, ensure_ascii=False) + "\n" for case in steady_cases(path, asked)]
    target.with_suffix(".jsonl").write_text("".join(lines), "utf-8")
    target.write_bytes(path.read_bytes())


def main(names):
    MODELS.mkdir(exist_ok=True)
    INPUTS.mkdir(exist_ok=True)
    makers = {maker.__name__.replace("_", "-"): maker for maker in MAKERS}
    for name in names or makers:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            model, asked = makers[name](folder)
            model.save(folder / "plain.recurra")
            to_int8(model, folder / "int8.recurra")
            keep(folder / "plain.recurra", name, asked)
            keep(folder / "int8.recurra", name, asked)


if __name__ == "__main__":
    main(sys.argv[1:])
