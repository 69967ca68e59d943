"""One utterance gives one reading, however it was recorded."""

import io

import numpy as np
import pytest
import soundfile

from recurra.errors import DataError
from recurra.tasks.transcribe import speech
from recurra.tasks.transcribe.speech import Speech
from support.speech_data import say, trained, write_data

TEXT = "北京"


def saved(samples, rate=8000, format="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format)
    return file.getvalue()


def hiss(count, level):
    return np.random.default_rng(0).normal(0, level, count)


def channels(*gains):
    return saved(np.outer(say(TEXT, 48000), gains), 48000)


FORMS = {
    "flac": lambda: saved(say(TEXT, 22050), 22050, "FLAC", "PCM_24"),
    "vorbis": lambda: saved(say(TEXT, 44100), 44100, "OGG"),
    "opus": lambda: saved(say(TEXT, 48000), 48000, "OGG", "OPUS"),
    "mp3": lambda: saved(say(TEXT, 44100), 44100, "MP3"),
    "mp3 with a tag": lambda: saved(say(TEXT), format="MP3") + bytes(5000) + b"APETAGEX",
    "telephone": lambda: saved(say(TEXT), subtype="ULAW"),
    "8 bits": lambda: saved(say(TEXT), subtype="PCM_U8"),
    "stereo": lambda: channels(1, 0.5),
    "one of six channels": lambda: channels(0, 0, 0, 0, 1, 0),
    "out of phase": lambda: channels(1, -1),
    "quiet": lambda: saved(say(TEXT) / 100),
    "floats far past 1": lambda: saved(say(TEXT) * 1e30, subtype="FLOAT"),
    "offset": lambda: saved(say(TEXT) / 10 + 0.4),
    "silence round it": lambda: saved(np.pad(say(TEXT), (24_000, 80_000))),
    "hiss round it": lambda: saved(np.pad(say(TEXT), 24_000) + hiss(49_600, 0.003)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    assert trained().predict(FORMS[form]()).text == TEXT


def test_a_tone_lands_in_its_mel_band():
    def mel(hertz):
        return 2595 * np.log10(1 + hertz / 700)

    for hertz in 300, 1000, 3000:
        tone = np.sin(2 * np.pi * hertz * np.arange(44100) / 44100) * np.hanning(44100)
        feature_map = Speech(8000).read(saved(tone / 2, 44100))
        band = 33 * (mel(hertz) - mel(80)) / (mel(3600) - mel(80)) - 1
        assert abs(feature_map[len(feature_map) // 2].argmax() - band) < 0.6


def test_what_lies_above_the_models_rate_does_not_fold_into_it():
    word = say(TEXT, 48000)
    whistle = 0.4 * np.sin(2 * np.pi * 7000 * np.arange(len(word)) / 48000) * np.hanning(len(word))
    clean, mixed = (
        Speech(8000).read(saved(x, 48000, subtype="FLOAT")) for x in (word, word + whistle)
    )
    np.testing.assert_allclose(mixed, clean.astype(int), atol=2)


def test_long_pauses_are_shortened():
    word = say("up")
    feature_map = Speech(8000).read(saved(np.concatenate([word, np.zeros(400_000), word])))
    assert len(feature_map) <= 2 * (len(Speech(8000).read(saved(word))) + speech.PAUSE + 3)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(0), np.zeros(8000), np.full(8000, 0.25), hiss(8000, 1e-5), hiss(8000, 0.1)],
    ids=["empty", "zeros", "constant", "dither", "noise"],
)
def test_silence_says_nothing(samples):
    assert trained().predict(saved(samples)).text == ""


def test_the_briefest_sounds_give_a_feature_map():
    for count in 1, 2, 5, 70, 300:
        for rate in 8000, 96000:
            assert len(Speech(8000).read(saved(hiss(count, 0.1), rate))) <= 5


@pytest.mark.parametrize(("given", "chosen"), [(8000, 8000), (11025, 8000), (44100, 16000)])
def test_the_rate_follows_the_training_data(tmp_path, given, chosen):
    write_data(tmp_path, 3, rate=given)
    assert Speech.for_files(list(tmp_path.glob("*.wav"))).rate == chosen


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda: b"", "expected a WAV, FLAC, OGG or MP3"),
        (lambda: b"RIFF and then nothing of use", "expected a WAV, FLAC, OGG or MP3"),
        (lambda: saved(hiss(20_000, 0.1), format="FLAC")[:9000], "cannot be decoded"),
        (lambda: saved(np.array([0, np.nan]), subtype="FLOAT"), "holds NaN"),
        (lambda: (wav := saved(say(TEXT)))[:40] + bytes(4) + wav[44:], "more bytes follow"),
        (lambda: saved(hiss(20_000, 0.1), format="MP3") * 2, r"gives 2\.5 s, but .* bytes follow"),
        (lambda: saved(np.zeros(1210), 10), r"lasts 121\.0 s, and the limit is 120 s"),
        (lambda: saved(np.zeros((100, 200)), 1), "200 channels of 100.0 s are over the limit"),
    ],
)
def test_a_bad_file_is_named(tmp_path, contents, message):
    (tmp_path / "bad.wav").write_bytes(contents())
    with pytest.raises(DataError, match=rf"bad\.wav: .*{message}"):
        Speech(8000).read(tmp_path / "bad.wav")
