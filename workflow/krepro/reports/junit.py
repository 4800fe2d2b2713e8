"""Format an audit as JUnit XML, which CI systems can display."""

from xml.etree import ElementTree

from krepro.audit.run_audit import Audit
from krepro.model.finding import Severity
from krepro.reports.wording import printable

_TAG_COUNTED_BY_ATTRIBUTE = {"tests": "testcase", "failures": "failure", "skipped": "skipped"}


def junit(audit: Audit) -> bytes:
    """Return an XML file with a test case for each check that passed, and one for each finding.

    An error becomes a failed test, and a warning becomes a skipped test.
    """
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
        for attribute, tag in _TAG_COUNTED_BY_ATTRIBUTE.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
