import pytest

from recurra.tasks.slots.data import DataError, Span, label_studio
from recurra.tasks.slots.data.collector import Collector

TEXT = "🛫🛫 Oslo to Oslo via Bern"


def region(start, end, text, *labels):
    return {"start": start, "end": end, "text": text, "labels": list(labels)}


@pytest.mark.parametrize("start", [11, 13], ids=["code points", "UTF-16"])
def test_a_region_is_found_however_its_version_counts(start):
    regions = [region(start, start + 4, "Oslo", "city")]
    assert label_studio.spans(regions, TEXT, "f:1", Collector()) == [Span("city", 11, 15)]


def test_wrong_offsets_are_mended_only_where_the_text_leaves_no_doubt():
    collector = Collector()
    regions = [region(0, 4, "Bern", "city")]
    assert label_studio.spans(regions, TEXT, "f:1", collector) == [Span("city", 20, 24)]
    assert "f:1: a slot's offsets miss its text" in collector.finish().notices[0]
    with pytest.raises(DataError, match="f:1: slot 'city' says that its text is 'Oslo'"):
        label_studio.spans([region(0, 4, "Oslo", "city")], TEXT, "f:1", collector)
