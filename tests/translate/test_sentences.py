import pytest

from recurra.tasks.translate.sentences import join_sentences, split_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Wu met Mrs. J. Hill at 3 p.m. on Jan. 5. |They left! |Did she? |Ask me. |Go.",
        "It costs approx. 3.50 dollars, e.g. in the U.S. Army. |See ASP.NET or a.org/b?C=1 now.",
        '"Go away!" she said. |Is it Tom? asked Mary. |Sell the car. |Buy a bus.',
        "Er kam am 3. Mai, z. B. mit Prof. Kurz bzw. Frau Lang. |Dann ging er.",
        "La Sra. Ruiz vino. |¿Qué? |Sí.",
        "Он живёт в г. Москва, т. е. дома. |Да.",
        "你好。|“走吧。”她说。|好！",
        "a man sleeps at st. mark . |a sign says &quot; stop . &quot;",
        "Hello. |how are you? |we met Ann. |then we left! |please call",
        "Buy pens, ink etc. when we go, incl. the rest, e.g. the bag, vs. the dept. of Yahoo! news",
        "i am here. |you are there",
        "1. Open it. |2. Close it.",
        "A title\n\n|One sentence\nover two lines.",
        "a\ud800 🎉. |B",
        "",
        " . ",
    ],
)
def test_a_text_is_cut_only_between_sentences(marked):
    assert split_sentences(marked.replace("|", "")) == marked.split("|")


def test_sentences_are_joined_as_their_script_is_written():
    assert join_sentences(["Yes.", "", "No."]) == "Yes. No."
    assert join_sentences(["“好。”", "走吧！", "好"]) == "“好。”走吧！好"
