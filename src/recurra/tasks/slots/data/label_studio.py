"""Label Studio's exports."""

from collections.abc import Iterable

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Span
from recurra.tasks.slots.data.documents import fields_of
from recurra.tasks.slots.data.offsets import locate


def spans(regions: Iterable[object], text: str, source: str, collector: Collector) -> list[Span]:
    """The slots of one task, from regions such as `{"start", "end", "text", "labels"}`."""
    found = []
    for region in regions:
        fields = fields_of(region, "a labelled region", source)
        labels = fields.strings("labels") or fields.strings("hypertextlabels")
        if len(labels) > 1:
            raise DataError(
                f"{fields.source}: the same text has {len(labels)} labels. A character can be in "
                "one slot only, so keep one of them."
            )
        if labels:
            span = Span(labels[0], fields.integer("start"), fields.integer("end"))
            found.append(locate(text, span, fields.label("text"), fields.source, collector))
        else:
            collector.note(fields.source, "skipped a region with no label")
    return found
