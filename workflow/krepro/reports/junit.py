"""An audit as JUnit XML: a test for each check that passed, and one for each finding."""

from xml.etree import ElementTree

from krepro.audit.run_audit import Audit
from krepro.model.finding import Severity
from krepro.reports.wording import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "skipped": "skipped"}


def junit(audit: Audit) -> bytes:
    root = ElementTree.Element("testsuites", name="krepro audit")
    suites: dict[str, ElementTree.Element] = {}
    for (kind, subject), findings in audit.checks.items():
        if kind not in suites:
            suites[kind] = ElementTree.SubElement(root, "testsuite", name=kind)
        if not findings:
            ElementTree.SubElement(
                suites[kind], "testcase", classname=kind, name=printable(subject)
            )
        for finding in findings:
            name = printable(f"{finding.code}: {finding.path}")
            case = ElementTree.SubElement(suites[kind], "testcase", classname=kind, name=name)
            tag = "failure" if finding.severity is Severity.ERROR else "skipped"
            outcome = ElementTree.SubElement(
                case, tag, type=str(finding.code), message=printable(finding.message)
            )
            outcome.text = printable(f"Repair: {finding.repair}")
    for element in (root, *suites.values()):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
