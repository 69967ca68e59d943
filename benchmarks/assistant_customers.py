"""The example assistant's models on sentences in the manner of real customers.

    python benchmarks/assistant_customers.py [--seed N] [--show] [FILE...]

The files in `data` are model-written and model-labelled, without sight of the example data. An
answer is wholly right if its intent and all its values are. It is wrong with confidence if it is in
scope and has a wrong intent or a wrong resolved value, with a confidence of at least 0.5.
"""

import argparse
import json
import sys
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

HERE = Path(__file__).parent
NOW = datetime(2026, 10, 14, 10, tzinfo=ZoneInfo("Asia/Taipei"))
SURE = 0.5


def judge(case, found):
    """Whether the prediction is wholly right, and whether it is wrong with confidence."""
    if not found.in_scope:
        return case["intent"] is None, False
    wrong = [slot for slot in found.slots if case["slots"].get(slot.slot) != slot.value]
    has_intent, has_all = (
        found.intent == case["intent"],
        {s.slot for s in found.slots} >= {*case["slots"]},
    )
    is_sure = any(slot.resolved and slot.confidence >= SURE for slot in wrong)
    return has_intent and has_all and not wrong, is_sure or (
        not has_intent and found.confidence >= SURE
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "files", nargs="*", type=Path, default=sorted(HERE.glob("data/customers-*"))
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each mistake")
    options = parser.parse_args()
    sys.path.insert(0, str(HERE.parent / "examples"))
    from assistant import build

    models = {language: build(language, seed=options.seed) for language in ("en", "zh")}
    for file in options.files:
        verdicts = []
        for case in map(json.loads, file.read_text("utf-8").splitlines()):
            model = models[case["language"]]
            found = model.predict(case["text"], asked=case.get("asked"), now=NOW)
            verdicts.append(judge(case, found))
            if options.show and not verdicts[-1][0]:
                slots = [(s.slot, s.text, s.value, round(s.confidence, 2)) for s in found.slots]
                intent = found.intent if found.in_scope else None
                print("!" if verdicts[-1][1] else " ", case)
                print(f"    {intent} {found.confidence:.2f} {slots}")
        right, sure = map(sum, zip(*verdicts, strict=True))
        print(f"{file.name}: {right} of {len(verdicts)} wholly right, {sure} wrong with confidence")


if __name__ == "__main__":
    main()
