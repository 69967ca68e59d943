"""Reading what a page from `recurra explain` holds, opening one, and tiny models to explain."""

import base64
import json
import re
from functools import cache

import numpy as np
import torch

import recurra
from recurra.explain import page

LANGUAGES = {"france": "french", "spain": "spanish", "中国": "中文"}
LINES = [f"i grew up in {land} and i speak {language}\n" for land, language in LANGUAGES.items()]


@cache
def language_model(**settings):
    return recurra.train("lm", ["".join(LINES) * 30], **{"unit": "word", **settings})


def recurrent_model(**settings):
    return language_model(**{"hidden": 12, "layers": 2, "epochs": 2, **settings})


def content(model, text, **options):
    """The page's data, with its arrays unpacked."""
    data = re.search(r'id="content">(.*?)</script>', page(model, text, **options))[1]
    return json.loads(data, object_hook=_unpacked)


def _unpacked(found):
    if found.keys() == {"float32"}:
        return np.frombuffer(base64.b64decode(found["float32"]), "<f4")
    return found


def logit(probability):
    return np.log(probability) - np.log1p(-probability)


def drawn(panel, name):
    """The units of a variable that are drawn, and their values `[tokens, units]`."""
    (variable,) = (each for each in panel["variables"] if each["name"] == name)
    units = panel["rows"][str(variable["width"])]["units"]
    return units, variable["values"].reshape(len(units), -1).T


def torch_lstm(layer):
    """PyTorch's own LSTM, in float64, with the weights of a `NumpyLayer` of the cell `lstm`."""
    weights = layer.export()[1]
    sizes = layer.input_size, layer.graphs[0].output_width, len(layer.graphs)
    lstm = torch.nn.LSTM(*sizes, bidirectional=layer.bidirectional).double().requires_grad_(False)
    for name, weight in lstm.named_parameters():
        kind, suffix = re.fullmatch(r"(.*)(_l\d.*)", name).groups()
        letter = {"weight_ih": "W", "weight_hh": "U"}.get(kind, "b")
        stacked = np.concatenate([weights[f"{letter}_{gate}{suffix}"] for gate in "ifgo"])
        weight.copy_(torch.from_numpy(stacked) * (kind != "bias_hh"))
    return lambda inputs: lstm(torch.from_numpy(np.array(inputs, np.float64)))[0].numpy()


def show(tab, folder, model, text):
    """Open the page from a file, as its reader would, and give the Playwright page."""
    path = folder / "page.html"
    path.write_text(page(model, text), "utf-8")
    tab.page.goto(path.as_uri())
    assert tab.problems == []
    return tab.page
