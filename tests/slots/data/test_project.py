from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, read

CONFIG = """\
pipeline:
- name: DIETClassifier
- name: DucklingEntityExtractor
  dimensions: [time, number]
- name: SpacyEntityExtractor
- name: ResponseSelector
- name: addons.Sentiment
"""
OLD = '{"rasa_nlu_data": {"common_examples": [{"text": "b", "intent": "a"}]}}'


def nlu(text):
    return f"nlu:\n- intent: a\n  examples: |\n    - {text}\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def project(**more):
        files = {
            "config.yml": CONFIG,
            "domain.yml": "entities:\n- time\n- city: {roles: [to]}\n",
            "data/nlu/a.yml": nlu("to [Oslo](city)"),
            "data/nlu/cities.yml": "nlu:\n- lookup: city\n  examples: |\n    - Bern\n",
            "data/old.json": OLD,
            "data/stories.yml": "stories:\n- story: s\n  steps:\n  - intent: a\n",
            "tests/nlu.yml": nlu("held out"),
        }
        for name, text in (files | more).items():
            (path := Path("bot", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    return project


@pytest.mark.parametrize("paths", [["bot"], ["bot/data"], ["bot", "bot/data/nlu/a.yml"]])
def test_a_project_gives_its_training_data_and_what_will_differ(project, paths):
    project()
    data = read(paths)
    assert [example.text for example in data.examples] == ["to Oslo", "b"]
    assert data.lookups == {"city": ("Bern",)}
    starts = [
        "bot/config.yml:3: in Rasa, 'DucklingEntityExtractor' ('time', 'number') finds dates",
        "bot/config.yml:5: in Rasa, 'SpacyEntityExtractor' finds names",
        "bot/config.yml:6: in Rasa, 'ResponseSelector' returns a response",
        "bot/config.yml:7: in Rasa, 'addons.Sentiment' is a component of your own",
        "bot/domain.yml:2: no example marks these entities, so they cannot be predicted: 'time'.",
    ]
    assert [text[: len(start)] for text, start in zip(data.notices, starts, strict=True)] == starts


def test_no_pipeline_means_the_default_one(project):
    project(**{"config.yml": "language: en\npipeline:\n"})
    assert "'FallbackClassifier' returns nlu_fallback" in read("bot").notices[1]


def test_broken_settings_do_not_stop_the_examples(project):
    project(**{"config.yml": "pipeline: [\n"})
    assert read("bot").notices[0].startswith("bot: the settings are not checked. bot/config.yml:")


def test_no_data_in_a_project_is_passed_over_in_silence(project):
    project(**{"data/more.csv": "text\nhi\n"})
    assert "bot/data/more.csv: not Rasa's data, so it is read only if you name it." in (
        read("bot").notices
    )
    project(**{"data/nlu.md": "## intent:a\n- hi\n"})
    with pytest.raises(DataError, match=r"nlu\.md: Recurra does not read Rasa's Markdown"):
        read("bot")


def test_a_link_back_up_is_followed_once(project):
    project()
    Path("bot/data/nlu/up").symlink_to("..")
    assert len(read("bot").examples) == 2
