"""Prints the numbers of passed and failed test cases in a Bazel build event file."""

import json
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_cases(result: dict[str, Any]) -> tuple[int, int]:
    """Counts the cases in one test run's JUnit report. Skipped ones count for nothing."""
    passed = failed = 0
    for output in result.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase"):
            children = {child.tag for child in case}
            if children & {"failure", "error"}:
                failed += 1
            elif "skipped" not in children and case.get("status") != "notrun":
                passed += 1
    # A test can die after it has written a clean report.
    return passed, failed or int(result.get("status") != "PASSED")


def main() -> None:
    passed = failed = 0
    unbuilt = set()
    for line in Path(sys.argv[1]).read_text().splitlines():
        event = json.loads(line)
        if "testResult" in event:
            cases_passed, cases_failed = count_cases(event["testResult"])
            passed += cases_passed
            failed += cases_failed
        elif "targetCompleted" in event["id"] and not event.get("completed", {}).get("success"):
            unbuilt.add(event["id"]["targetCompleted"]["label"])
    print(passed, failed + len(unbuilt))


if __name__ == "__main__":
    main()
