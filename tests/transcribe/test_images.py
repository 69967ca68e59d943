"""One line of text gives one feature map and one reading, however it was saved."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

import recurra
from recurra.errors import DataError
from recurra.tasks.transcribe.ocr import Ocr
from support.ocr_data import render, trained

TEXT = "427北3é24"
LINE = render(TEXT)
INK = ImageOps.invert(LINE)


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def bare(*colour):
    image = Image.new("RGBA", LINE.size, colour)
    image.putalpha(INK)
    return saved(image)


def deep(scale, dtype, format):
    return saved(Image.fromarray(((np.asarray(LINE) * 0.8 + 40) * scale).astype(dtype)), format)


def turned(orientation, how, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(LINE.transpose(how), format, exif=exif)


def specked():
    page = ImageOps.expand(LINE, 200, 255)
    for corner in (20, 30), (400, 410):
        page.paste(0, (*corner, corner[0] + 2, corner[1] + 2))
    return saved(page)


def ruled(line):
    page = ImageOps.expand(line, 8, 255)
    for top in 2, page.height - 4:
        page.paste(0, (0, top, page.width, top + 2))
    return saved(page)


def noisy(image):
    grain = np.random.default_rng(0).normal(0, 6, (image.height, image.width))
    return saved(Image.fromarray((40 + 0.7 * np.asarray(image) + grain).astype(np.uint8)))


FORMS = {
    "jpeg": lambda: saved(LINE.convert("RGB"), "JPEG", quality=60),
    "cmyk jpeg": lambda: saved(LINE.convert("CMYK"), "JPEG"),
    "cmyk tiff": lambda: saved(LINE.convert("CMYK"), "TIFF"),
    "fax": lambda: saved(LINE.convert("1", dither=Image.Dither.NONE), "TIFF", compression="group4"),
    "colour": lambda: saved(ImageOps.colorize(LINE, "navy", "khaki")),
    "red on green": lambda: saved(ImageOps.colorize(LINE, "red", "green")),
    "with alpha": lambda: saved(ImageOps.colorize(LINE, "red", "green").convert("RGBA")),
    "palette": lambda: saved(ImageOps.colorize(LINE, "darkred", "white").quantize(16)),
    "transparent palette": lambda: saved(INK.point(lambda v: v > 127).convert("P"), transparency=0),
    "black on nothing": lambda: bare(0, 0, 0),
    "white on nothing": lambda: bare(255, 255, 255),
    "sheet on nothing": lambda: saved(ImageOps.expand(LINE.convert("RGBA"), 9, (0, 0, 0, 0))),
    "16 bits": lambda: deep(257, np.uint16, "PNG"),
    "12 of 16 bits": lambda: deep(16, ">u2", "TIFF"),
    "floats": lambda: deep(1 / 255, np.float32, "TIFF"),
    "light on dark": lambda: saved(INK),
    "faint": lambda: saved(LINE.point(lambda value: 170 + value // 5)),
    "grain": lambda: noisy(LINE),
    "small": lambda: saved(render(TEXT, 18)),
    "tall": lambda: saved(render(TEXT, 400)),
    "no margin": lambda: saved(render(TEXT, margin=0)),
    "wide margins": lambda: saved(ImageOps.expand(LINE, (900, 300, 40, 500), 255)),
    "specks": specked,
    "dark label on a page": lambda: saved(ImageOps.expand(INK, 60, 255)),
    "grey scan on a page": lambda: saved(ImageOps.expand(LINE.point(lambda v: v * 0.75), 60, 255)),
    "frame": lambda: saved(ImageOps.expand(LINE, 2, 0)),
    "ruled": lambda: ruled(LINE),
    "askew": lambda: saved(LINE.rotate(3, Image.Resampling.BICUBIC, expand=True, fillcolor=255)),
    "exif jpeg": lambda: turned(6, Image.Transpose.ROTATE_90, "JPEG"),
    "exif tiff": lambda: turned(8, Image.Transpose.ROTATE_270, "TIFF"),
    "exif png": lambda: turned(3, Image.Transpose.ROTATE_180, "PNG"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    assert trained().predict(FORMS[form]()).text == TEXT


@pytest.mark.parametrize("form", ["light on dark", "wide margins", "black on nothing", "cmyk tiff"])
def test_lossless_forms_give_the_same_feature_map(form):
    feature_map, clean = Ocr().read(FORMS[form]()), Ocr().read(saved(LINE))
    np.testing.assert_allclose(feature_map, clean.astype(int), atol=2)


@pytest.mark.parametrize(
    "blank",
    [
        saved(Image.new("L", (200, 30), 255)),
        saved(Image.new("RGB", (1, 1))),
        saved(Image.new("RGBA", (200, 30))),
        saved(Image.new("I;16", (200, 30))),
        noisy(Image.new("L", (200, 30), 255)),
    ],
    ids=["white", "one pixel", "transparent", "16 bits", "grain"],
)
def test_blank_paper_says_nothing(blank):
    found = trained().predict(blank)
    assert (found.text, found.confidence) == ("", 1.0)


def page(lines, pitch=44):
    image = Image.new("L", (400, pitch * len(lines) + 40), 255)
    for number, line in enumerate(lines):
        image.paste(render(line, margin=0), (20, 20 + number * pitch))
    return image


@pytest.mark.parametrize(
    "form",
    [
        page,
        lambda lines: page(lines, 33),
        lambda lines: ImageOps.invert(page(lines)),
        lambda lines: ImageOps.expand(ImageOps.expand(page(lines), 2, 0), 9, 255),
        lambda lines: page(lines).rotate(4, Image.Resampling.BICUBIC, expand=True, fillcolor=255),
    ],
    ids=["plain", "tight", "light on dark", "framed", "askew"],
)
def test_each_line_of_a_page_is_read(form):
    lines = ["427北3é24 7742", "7234 北324", "342"]
    found = trained().predict([saved(form(lines)), saved(Image.new("L", (9, 9))), saved(LINE)])
    assert [each.text for each in found] == ["\n".join(lines), "", TEXT]


def test_a_page_is_scored_and_learnt_as_one_text(tmp_path):
    page(["4273", "7742"]).save(path := tmp_path / "a.png")
    assert recurra.evaluate(trained(), [(path, "4273\n7742")]).cer == 0
    assert len(Ocr().read(path)) > sum(map(len, Ocr().read_lines(path)))


@pytest.mark.parametrize("text", ["mini union", "gypsy jog", "EEE TTT", "i", "=", "8", "%", "a_b;"])
@pytest.mark.parametrize("rule", [None, 28, 42, 50])
def test_one_line_is_not_cut(text, rule):
    draw = ImageDraw.Draw(image := Image.new("L", (220, 60), 255))
    draw.text((10, 38), text, 0, ImageFont.load_default(32), anchor="ls")
    if rule:
        draw.line((5, rule, 215, rule), 0, 2)
    assert len(Ocr().read_lines(saved(image))) == 1


def test_a_stroke_is_not_taken_for_a_rule():
    letter = Image.new("L", (40, 50), 255)
    letter.paste(0, (5, 5, 35, 7))
    letter.paste(0, (18, 15, 22, 45))
    feature_map = Ocr().read(saved(letter))
    assert (feature_map.max(axis=1) > 64).mean() > 0.6


def test_any_marks_give_a_feature_map():
    rng = np.random.default_rng(0)
    for _ in range(100):
        marks = rng.random(rng.integers(1, 12, 2)) < rng.random()
        assert Ocr().read(saved(Image.fromarray(marks))).shape[1] == 32


def test_a_line_on_its_side_is_not_taken_for_blank_paper():
    assert 0 < len(Ocr().read(saved(render(TEXT * 8).transpose(Image.Transpose.ROTATE_90)))) < 8
    assert len(Ocr().read(saved(ImageOps.expand(Image.new("L", (1, 200_000)), 1, 255)))) < 8


def claiming(width, height):
    """A PNG whose header gives a size that its pixels do not have."""
    png = bytearray(saved(LINE))
    png[16:24] = struct.pack(">II", width, height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "expected a PNG, JPEG, TIFF"),
        (b"%PDF-1.7", "expected a PNG, JPEG, TIFF"),
        (saved(LINE)[:300], "the image is damaged"),
        (saved(LINE, "TIFF", save_all=True, append_images=[LINE]), "several pages"),
        (claiming(7000, 7000), "over 40,000,000 pixels"),
        (claiming(10_000, 10_000), "over 40,000,000 pixels"),
        (claiming(90_000, 90_000), "over 40,000,000 pixels"),
        (saved(ImageOps.expand(Image.new("L", (9000, 2)), 3, 255)), "500 times as long"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(tmp_path, contents, message):
    (tmp_path / "bad.png").write_bytes(contents)
    with pytest.raises(DataError, match=rf"bad\.png: .*{message}"):
        Ocr().read(tmp_path / "bad.png")


def test_what_is_no_file_is_refused(tmp_path):
    for given, message in (
        (tmp_path / "gone.png", r"gone\.png: cannot be read: No such file"),
        (tmp_path, "expected a file, but this is a folder"),
        ("", "Expected a file's path or its bytes"),
        (io.BytesIO(saved(LINE)), "Expected a file's path or its bytes"),
        (LINE, "Expected a file's path or its bytes"),
    ):
        with pytest.raises(DataError, match=message):
            trained().predict(given)
