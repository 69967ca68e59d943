import json
import re
from pathlib import Path

import pytest
import yaml

from recurra.tasks.slots.data import DataError, Example, Span, documents, read

HEAD = "nlu:\n- intent: go\n  examples: |\n"


@pytest.fixture(autouse=True, params=["CBaseLoader", "BaseLoader"])
def with_and_without_libyaml(request, monkeypatch):
    monkeypatch.setattr(documents, "_LOADER", getattr(yaml, request.param, yaml.BaseLoader))


def test_blocks_and_lists_give_examples_with_their_lines(load):
    content = """\
version: "3.1"
nlu:
- intent: go
  metadata: {sentiment: neutral}
  examples: |

    - to [Oslo](city)
    # a comment
    -gate #5: now
- examples:
  - text: |
      to [Bern](city)
    metadata:
      sentiment: neutral
  - text: leave
  - depart
  intent: faq/go
"""
    data = load("a.yml", content)
    assert data.examples == (
        Example("to Oslo", "go", (Span("city", 3, 7),)),
        Example("gate #5: now", "go"),
        Example("to Bern", "faq/go", (Span("city", 3, 7),)),
        Example("leave", "faq/go"),
        Example("depart", "faq/go"),
    )
    assert [e.source for e in data.examples] == [f"a.yml:{n}" for n in (7, 9, 12, 15, 16)]
    assert data.notices == ()


@pytest.mark.parametrize("style", ["|", ""])
def test_words_that_yaml_would_convert_stay_as_typed(load, style):
    words = ["off", "null", "007", "12:30", "~", "1e3", "2027-01-01"]
    content = f"nlu:\n- intent: no\n  examples: {style}\n" + "".join(f"    - {w}\n" for w in words)
    assert load("a.yml", content).examples == tuple(Example(word, "no") for word in words)


def test_a_file_written_by_a_yaml_library(load):
    content = yaml.safe_dump({"nlu": [{"intent": "go", "examples": "- 去[北京](to)\n- b\n"}]})
    expected = (Example("去北京", "go", (Span("to", 1, 3),)), Example("b", "go"))
    assert load("a.yml", content).examples == expected


def test_unicode_line_separators_are_text(load):
    text = "a\u2028b\u2029c\x85d\U000f0000"
    first, second = load("a.yml", f"{HEAD}    - {text}\n    - e\n").examples
    assert (first.text, second.source) == (text, "a.yml:5")


def test_synonym_blocks_serve_every_slot_and_markup_only_its_own(load):
    content = f"""{HEAD}    - [CA](state:California)
- synonym: New York
  examples: |
    - NYC
    - Große Apfel
- synonym: Nyack
  examples: |
    - nyc
"""
    data = load("a.yml", content)
    assert data.examples[0].slots == (Span("state", 0, 2, "California"),)
    assert data.synonyms == {"nyc": "New York", "grosse apfel": "New York"}
    assert data.notices == (
        "a.yml:11: kept the first of a synonym's two meanings: "
        "'nyc' stands for 'New York', not 'Nyack'.",
    )


def test_lookups_and_regexes_are_kept_and_the_rest_is_noticed(load):
    content = f"""{HEAD}    - hi
- lookup: city
  examples: |
    - Oslo
    - San  Remo
- regex: zip
  examples: |
    - [0-9]{{5}}
- intent: later
  examples: |
stories: []
"""
    data = load("a.yml", content)
    assert (data.lookups, data.regexes) == ({"city": ("Oslo", "San Remo")}, {"zip": ("[0-9]{5}",)})
    assert data.notices == (
        "a.yml: ignored sections other than `nlu`: 'stories'.",
        "a.yml:12: skipped a block with no examples: 'later'.",
        "a.yml:7: no example marks the slot of a lookup list, so it cannot be predicted: 'city'.",
    )


def test_a_backslash_is_text_as_in_rasa(load):
    (example,) = load("a.yml", HEAD + "    - open [C:\\](path)\n").examples
    assert example == Example("open C:\\", "go", (Span("path", 5, 8),))


def test_aliases_and_several_documents(load):
    content = "nlu:\n- {intent: a, examples: &e [x]}\n- {intent: b, examples: *e}\n---\n"
    examples = load("a.yml", f"{content}{HEAD}    - y\n---\n").examples
    assert examples == (Example("x", "a"), Example("x", "b"), Example("y", "go"))


LAUGHS = "a0: &a0 lol\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))

MISTAKES = {
    "4: The regex 'a' cannot be used": "nlu:\n- regex: a\n  examples: |\n    - (x\n",
    "3: The regex 'b' cannot be used": "nlu:\n- regex: b\n  examples: ['(x{99999}){99999}']\n",
    "5: expected ')' to close": f"{HEAD}    - a\n    - to [Oslo](city\n",
    "5: expected an example that starts with '- ', but got 'b'": f"{HEAD}    - a\n    b\n",
    "4: YAML cannot hold the character '\\x1b'": f"{HEAD}    - a\x1b\n",
    "Line 4 has '\\t' where a plain space": f"{HEAD}\t- a\n",
    "Line 1 has '\\xa0' where a plain space": f"version:\xa0'3.1'\n{HEAD}",
    "Line 2 has '：' where a plain space or colon": "nlu:\n- intent：a\n  examples: |\n",
    "`examples:` is followed by `|`": "nlu:\n- intent: a\n  examples:\n  - [Oslo](city)\n",
    "but got `>`, which joins the lines": "nlu:\n- intent: a\n  examples: >\n    - a\n    - b\n",
    "5: the key 'intent' appears twice": f"{HEAD}    - a\n  intent: b\n",
    "5: the key 'nlu' appears twice": f"{HEAD}    - a\n{HEAD}",
    "5: `intent:` stands outside `nlu:`": f"{HEAD}    - a\nintent: b\n",
    "but got the keys 'intent', 'example'": "nlu:\n- intent: a\n  example: b\n",
    "2: expected a name after `intent:`, but got nothing": "nlu:\n- intent:\n  examples: [a]\n",
    "4: expected `- text:` with an example": "nlu:\n- intent: a\n  examples:\n  - to: Oslo\n",
    "2: expected a list under `nlu:`": "nlu:\n  intent: a\n",
    "1: expected Rasa training data, with its examples under `nlu:`": "- intent: a\n",
    "under `nlu:`, but got the keys 'greet'": "greet: [hi]\n",
    "1: nested beyond the limit of 50 levels": "[" * 51 + "]" * 51,
    "nest": "[" * 1_000_000,  # in our words or the parser's, whichever stops first
    "7: aliases repeat over the limit of 1,000,000 characters": LAUGHS,
    "1: no finished anchor is named 'a'": "nlu: &a [*a]\n",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_file_and_line(load, message):
    with pytest.raises(DataError, match=rf"^a\.yml:(?=\d).*{re.escape(message)}"):
        load("a.yml", MISTAKES[message])


def test_an_example_that_a_comment_would_cut_short_is_refused(load):
    start = "nlu:\n- intent: book  # a comment\n  examples:\n"
    with pytest.raises(
        DataError, match=r"a\.yml:4: YAML takes the `#` after '订 room' for a comment"
    ):
        load("a.yml", start + "  - 订 room #4 for [Ann](who)\n")
    data = load("a.yml", start + '  - "room #4"  # a comment\n  - room#5\n')
    assert [example.text for example in data.examples] == ["room #4", "room#5"]


CONFIG = """\
pipeline:
- name: DIETClassifier
- name: DucklingEntityExtractor
  dimensions: [time, email]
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
            "domain.yml": "entities:\n- name\n- time\n- city: {roles: [to]}\n",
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
        "bot/config.yml:5: in Rasa, 'SpacyEntityExtractor' finds names",
        "bot/config.yml:6: in Rasa, 'ResponseSelector' returns a response",
        "bot/config.yml:7: in Rasa, 'addons.Sentiment' is a component of your own",
        "bot/config.yml:3: of Duckling's dimensions Recurra finds time, number, duration, "
        "amount-of-money, but not 'email'",
        "bot/domain.yml:2: no example marks these entities, so they cannot be predicted: 'name'.",
    ]
    assert [text[: len(start)] for text, start in zip(data.notices, starts, strict=True)] == starts


def test_no_pipeline_means_the_default_one(project):
    project(**{"config.yml": "language: en\npipeline:\n"})
    assert "'FallbackClassifier' returns nlu_fallback" in read("bot").notices[1]


@pytest.mark.parametrize(
    ("pipeline", "thresholds"),
    [
        ("", [0.3, 0.1]),
        ("[{name: DIETClassifier}]", []),
        ("[{name: FallbackClassifier, threshold: .7}]", [0.7, 0.1]),
        ("[{name: rasa.nlu.FallbackClassifier, ambiguity_threshold: 0}]", [0.3, 0]),
    ],
)
def test_the_fallback_thresholds_are_read(project, pipeline, thresholds):
    project(**{"config.yml": f"pipeline: {pipeline}\n", "config/endpoints.yml": "nlg: {}\n"})
    assert list(read("bot").for_training().fallback.values()) == thresholds


@pytest.mark.parametrize("threshold", ["high", "70", "nan", "[1]"])
def test_a_threshold_must_be_a_share(project, threshold):
    project(**{"config.yml": f"pipeline:\n- name: FallbackClassifier\n  threshold: {threshold}\n"})
    with pytest.raises(DataError, match=r"config\.yml:3: expected the threshold .* from 0 to 1"):
        read("bot")


@pytest.mark.parametrize(
    ("pipeline", "caseless"),
    [
        ("", []),
        ("[{name: RegexFeaturizer}]", []),
        ("[{name: RegexFeaturizer, case_sensitive: False}]", ["city", "code"]),
        ("[{name: RegexFeaturizer, case_sensitive: false, use_regexes: false}]", []),
        ("[{name: RegexFeaturizer}, {name: RegexEntityExtractor}]", ["city"]),
        ("[{name: RegexEntityExtractor, case_sensitive: true}]", []),
    ],
)
def test_regexes_ignore_case_where_the_pipeline_does(project, pipeline, caseless):
    names = ["city", "code"]
    blocks = "".join(f"- regex: {name}\n  examples: |\n    - [A-Z]+\n" for name in names)
    project(**{"config.yml": f"pipeline: {pipeline}\n", "data/regex.yml": f"nlu:\n{blocks}"})
    assert read("bot").regexes == {n: ("(?i)" * (n in caseless) + "[A-Z]+",) for n in names}


def test_broken_settings_do_not_stop_the_examples(project):
    project(**{"config.yml": "pipeline: [\n"})
    assert read("bot").notices[0].startswith("bot: the settings are not checked. bot/config.yml:")


def test_no_data_in_a_project_is_passed_over_in_silence(project):
    project(**{"data/more.csv": "text\nhi\n"})
    assert "bot/data/more.csv: not Rasa's data, so it is read only if you name it." in (
        read("bot").notices
    )


def texts(path):
    return sorted(example.text for example in read(path).examples)


def test_everything_under_data_is_read_as_in_rasa(project):
    more = {"data/models/nlu.yml": nlu("c"), "data/tests/nlu.md": "## intent:a\n- d\n"}
    project(**more, **{"data/stories.md": "## happy path\n* a\n  - utter_a\n"})
    assert texts("bot") == ["b", "c", "d", "to Oslo"]


def test_other_tools_exports_under_data_are_read_as_in_rasa(project):
    luis = {"luis_schema_version": "7.0.0", "utterances": [{"text": "c", "intent": "a"}]}
    more = {
        "data/luis.json": luis,
        "data/wit/utterances-1.json": {
            "utterances": [{"text": "d", "intent": "a", "entities": []}]
        },
        "data/agent/agent.json": {"language": "en", "supportedLanguages": ["de"]},
        "data/agent/intents/go.json": {"name": "go", "responses": []},
        "data/agent/intents/go_usersays_en.json": [{"data": [{"text": "e"}]}],
        "data/agent/intents/go_usersays_de.json": [{"data": [{"text": "nein"}]}],
        "data/agent/entities/city.json": {"name": "city", "isOverridable": True},
        "data/agent/entities/city_entries_en.json": [{"value": "Rome", "synonyms": ["Rome"]}],
        "config.yml": {"language": "en"},
    }
    project(**{name: json.dumps(content) for name, content in more.items()})
    assert texts("bot") == ["b", "c", "d", "e", "to Oslo"]
    data = read("bot")
    assert set(data.lookups["city"]) == {"Rome", "Bern"}
    assert not any("not Rasa's data" in notice for notice in data.notices)


def test_imports_are_followed_from_each_config(project):
    project(**{
        "config.yml": "importers:\n- name: MultiProjectImporter\nimports:\n- skills/a\n- c.yml\n",
        "c.yml": nlu("c"),
        "skills/a/config.yml": "imports: [../b]\n",
        "skills/a/data/nlu.yml": nlu("d"),
        "skills/b/config.yml": "imports: [../a]\n",
        "skills/b/nlu.yml": nlu("e"),
        "skills/unused/nlu.yml": nlu("no"),
    })  # fmt: skip
    assert texts("bot") == texts("bot/data") == ["b", "c", "d", "e", "to Oslo"]
    project(**{"config.yml": "importers:\n- name: addons.FromGit\n"})
    assert "config.yml:2: Recurra does not run the importer 'addons" in read("bot").notices[0]
    project(**{"config.yml": "imports:\n- gone\n"})
    with pytest.raises(DataError, match=r"config\.yml:2: expected the import 'gone' to be a"):
        read("bot")


def test_a_project_without_a_data_folder(project):
    server = "nlu:\n  # ours\n  url: http://nlu.example\n"
    project(**{"endpoints.yml": server, "endpoints-live.yml": server})
    Path("bot/data").rename("bot/training")
    assert texts("bot") == ["b", "to Oslo"]


MARKDOWN = """\
# Notes: a bot
<!-- ## intent:old
- gone -->
## intent: go
- to [Oslo](city:OSL) <!-- a capital -->
* to [Bern]{"entity": "city", "role": "to"}
### More
  +one\\ntwo
forgot the dash
---
##synonym:New York
- NYC
## regex:zip
- \\b\\d{5}\\t
## lookup:city
- Rome
  lists/cities.txt
"""


def test_markdown(project):
    project(**{"data/nlu/more.md": MARKDOWN, "lists/cities.txt": "Pisa\n\nBari\n"})
    data = read("bot/data/nlu/more.md")
    assert data.examples == (
        Example("to Oslo", "go", (Span("city", 3, 7, "OSL"),)),
        Example("to Bern", "go", (Span("city", 3, 7, role="to"),)),
        Example("one\ntwo", "go"),
    )
    assert [example.source.rpartition(":")[2] for example in data.examples] == ["5", "6", "8"]
    assert (data.synonyms, data.regexes) == ({"nyc": "New York"}, {"zip": (r"\b\d{5}\t",)})
    assert data.lookups == {"city": ("Rome", "Pisa", "Bari")}
    assert ["more.md:9: skipped a line" in notice for notice in data.notices] == [True]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("## intnet:b\n- ho", "3: expected `## intent:`, `## synonym:`"),
        ("## intent:\n- ho", "3: expected `## intent:`"),
        ("- [a](b", "3: expected ')' to close"),
        ("<!-- later\n- ho", "3: a comment is never closed"),
        ("## lookup:c\n../outside.txt", "4: expected the lookup list '../outside.txt' in"),
    ],
)
def test_a_mistake_in_markdown_names_its_line(load, rest, message):
    with pytest.raises(DataError, match=rf"^a\.md:{re.escape(message)}"):
        load("a.md", f"## intent:a\n- hi\n{rest}")


def test_a_link_back_up_is_followed_once(project):
    project()
    Path("bot/data/nlu/up").symlink_to("..")
    assert len(read("bot").examples) == 2
