"""A run as JUnit XML, with a test suite for each device."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from trivet_conformance.reports.text import printable
from trivet_conformance.results import DeviceReport, Outcome, Report, Result


def as_junit(report: Report) -> str:
    root = Element("testsuites", name="trivet conformance", time=f"{report.seconds:.3f}")
    for device in report.devices:
        _add_device(root, report, device)
    if report.problem:
        _add_problem(_add(root, "testsuite", name="run"), "run", report.problem)
    for suite in [root, *root]:
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        suite.attrib |= {name: str(len(suite.findall(f".//{tag}"))) for name, tag in tags.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
    element.text = printable(text) or None
    return element


def _add_device(root: Element, report: Report, device: DeviceReport) -> None:
    seconds = sum(result.seconds for result in device.results)
    suite = _add(root, "testsuite", name=device.name, time=f"{seconds:.3f}")
    properties = _add(suite, "properties")
    settings = {"seed": report.seed, "full": report.full}
    for name, value in {**settings, **device.deviations, **report.versions}.items():
        _add(properties, "property", name=name, value=str(value))
    for result in device.results:
        _add_case(suite, device.name, result)
    if device.problem:
        _add_problem(suite, device.name, device.problem)


def _add_case(suite: Element, device: str, result: Result) -> None:
    group = f"{device}.{result.family}"
    case = _add(suite, "testcase", classname=group, name=result.id, time=f"{result.seconds:.4f}")
    headline = result.explanation.partition("\n")[0]
    if result.outcome is Outcome.FAILED:
        _add(case, "failure", result.explanation, message=headline)
    elif result.outcome is not Outcome.PASSED:
        _add(case, "skipped", type=result.outcome.value, message=headline)


def _add_problem(suite: Element, group: str, problem: str) -> None:
    case = _add(suite, "testcase", classname=group, name="runs")
    _add(case, "error", problem, message=problem.partition("\n")[0])
