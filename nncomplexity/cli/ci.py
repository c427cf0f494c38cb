"""The result of `check` in the forms that CI systems read."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from nncomplexity import writers
from nncomplexity.cli.streams import tell
from nncomplexity.proposal.gate import Check
from nncomplexity.support.errors import InputError
from nncomplexity.views.verdicts import check_document, failure_text, failures, label, title_of

NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit(check: Check, source: str) -> bytes:
    """One test case for each limit, and one for the count being complete."""
    suite = ElementTree.Element("testsuite", name="nncomplexity")

    def add(name: str, kind: str | None, message: str) -> None:
        case = ElementTree.SubElement(
            suite, "testcase", classname=NOT_XML.sub(" ", source), name=NOT_XML.sub(" ", name)
        )
        if kind:
            text = NOT_XML.sub(" ", message)
            ElementTree.SubElement(case, kind, message=text).text = text

    gaps = " ".join(check.gaps)
    for verdict in check.verdicts:
        if verdict.has_failed:
            add(label(verdict), "failure", failure_text(verdict, len(check.report.models) > 1))
        else:
            add(label(verdict), "error" if verdict.status == "unknown" else None, gaps)
    add("complete", "error" if gaps else None, gaps)
    suite.set("tests", str(len(suite)))
    for kind in ("failure", "error"):
        suite.set(f"{kind}s", str(len(suite.findall(f"testcase/{kind}"))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return bytes(ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)) + b"\n"


def tell_github(check: Check, source: str) -> None:
    """In a GitHub Actions job: an annotation for each failure, and the table in the job's summary."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        file = _escaped(Path(source).as_posix(), ":,")
        for title, messages in ((title_of(check), failures(check)), ("Incomplete count", check.gaps)):
            for message in messages:
                tell(f"::error file={file},title={title}::{_escaped(message)}")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("ab") as stream:  # Earlier commands of the step may have written to it.
                stream.write(writers.render(check_document(check), "markdown") + b"\n")
        except OSError as error:
            raise InputError(f"Cannot write GITHUB_STEP_SUMMARY ({summary}): {error.strerror}.") from error


def _escaped(text: str, more: str = "") -> str:
    return re.sub(f"[%\r\n{more}]", lambda match: f"%{ord(match[0]):02X}", text)
