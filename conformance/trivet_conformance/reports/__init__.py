"""A run's report as a file. `terminal` is left out here, since it loads rich."""

from trivet_conformance.reports.data import as_json
from trivet_conformance.reports.junit import as_junit
from trivet_conformance.reports.merging import merge_reports
from trivet_conformance.reports.page import as_html

__all__ = ["as_html", "as_json", "as_junit", "merge_reports"]
