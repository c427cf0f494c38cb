"""Reports that earlier releases wrote. The files are never rewritten."""

import json
from pathlib import Path

import nncomplexity

STORED = Path(__file__).with_name("schema1.json")


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_a_report_of_schema_1_opens_whole():
    report = nncomplexity.load_report(STORED)
    assert is_within(json.loads(STORED.read_text("utf-8")), report.to_dict())
    assert "Measured time" in report.render("markdown")
