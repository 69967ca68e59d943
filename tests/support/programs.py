"""Looking into a model's program."""

from recurra.export.onnx.check import padded_inputs
from recurra.export.onnx.program import graph_inputs
from recurra.kernels.cpu.program import numpy_layer
from recurra.program.interpreter import interpret


def encoder_of(model):
    return numpy_layer(model.program, model.program.operation("recurrent"))


def given(model, text):
    """What a slot model's program is told of a text."""
    _, *inputs = model.arguments([model.read(text)])
    return dict(zip(model.inputs, inputs, strict=True))


def interpreted(model, text, name):
    return interpret(model.program, given(model, text), [name])[name]


def onnx_inputs(model, texts):
    names = graph_inputs(model.program, model.exported)
    sentences = [interpret(model.program, given(model, text), names) for text in texts]
    return padded_inputs(model.program, names, sentences)
