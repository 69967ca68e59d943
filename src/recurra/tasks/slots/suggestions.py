"""Sentences with which to try a model, which holds none of its training text.

Everyday requests and the intents' own names are put to it, and those that it knows are offered.
The requests were written by a language model.
"""

import re

from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.prediction import Prediction

_MOST = 4
_LEAST_CONFIDENCE = 0.8
_REQUESTS = (
    "I want to fly from Boston to Denver on Friday",
    "book a ticket from London to Paris tomorrow",
    "how much is a ticket to Tokyo",
    "what time is the next train to Chicago",
    "cancel my booking",
    "book a table for two tonight",
    "I need a hotel in Rome",
    "what is the weather in Paris tomorrow",
    "play some jazz",
    "add this song to my playlist",
    "set an alarm for 7 am",
    "remind me to call Anna on Monday",
    "turn off the lights in the kitchen",
    "send 20 dollars to Anna",
    "what is my balance",
    "where is my order",
    "I want a large pizza",
    "I forgot my password",
    "when are you open",
    "hello",
    "thank you",
    "我要订明天从北京到上海的票",
    "到广州的票多少钱",
    "去杭州的车几点开",
    "我要退票",
    "帮我订成都的酒店",
    "深圳明天天气怎么样",
    "播放一首周杰伦的歌",
    "明天早上七点叫我起床",
    "打开客厅的灯",
    "给张三打电话",
    "查一下我的余额",
    "我的订单到哪了",
    "你好",
    "谢谢",
)
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_MOST_NAMES = 50


def suggest(model: SlotModel) -> list[str]:
    """A few sentences of different intents, those with the most slots first."""
    named = {
        _BETWEEN_WORDS.sub(" ", intent.rpartition("/")[2]).strip().lower(): intent
        for intent in model.intents[:_MOST_NAMES]
    }
    known = [each for each in model.predict(_REQUESTS) if _is_known(model, each)]
    known.sort(key=lambda each: -len(each.slots))
    known += [
        each
        for each in model.predict(list(named))
        if each.intent == named[each.text] and _is_known(model, each)
    ]
    by_intent: dict[str, str] = {}
    for each in known:
        by_intent.setdefault(each.intent or each.text, each.text)
    return list(by_intent.values())[:_MOST]


def _is_known(model: SlotModel, prediction: Prediction) -> bool:
    """Whether the model is sure of the answer, and has seen every word outside the slots."""
    slots = prediction.slots
    confidences = [slot.confidence for slot in slots]
    if prediction.confidence is not None:
        confidences.append(prediction.confidence)
    return (
        prediction.in_scope
        and min(confidences, default=0) >= _LEAST_CONFIDENCE
        and all(
            word in model.vocabulary or any(slot.start <= start < slot.end for slot in slots)
            for word, start, _ in zip(*model.read(prediction.text).tokens, strict=True)
        )
    )
