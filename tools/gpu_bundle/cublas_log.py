"""Boils cuBLASLt's own log down to the products that it was asked about, and its answers."""

import re
from collections.abc import Iterable
from pathlib import Path

# [time][cublasLt][thread][level][function] text
_LINE = re.compile(r"\[[^]]*\]\[cublasLt\]\[(\w+)\]\[(\w+)\]\[(\w+)\](.*)")
_ADDRESS = re.compile(r"\b0[xX][0-9a-fA-F]{6,}\b")
_QUESTION = "cublasLtMatmulAlgoGetHeuristic"


def variables(prefix: Path) -> dict[str, str]:
    """Only the highest level has a question's descriptors. %i becomes the process's number."""
    return {"CUBLASLT_LOG_LEVEL": "5", "CUBLASLT_LOG_FILE": f"{prefix}.%i"}


def distinct_calls(logs: Iterable[Path]) -> list[str]:
    """Each question with the lines that answer it, each error, and each line of an unknown form."""
    calls: list[list[str]] = []
    for log in logs:
        asked: dict[str, list[str]] = {}  # By thread.
        with log.open(errors="replace") as lines:
            for line in lines:
                match = _LINE.match(line)
                if match is None:
                    calls.append([line.strip()])
                    continue
                thread, level, function, text = match.groups()
                entry = f"[{level}][{function}]{text}"
                if level == "Api":
                    asked.pop(thread, None)
                    if function == _QUESTION:
                        calls.append(asked.setdefault(thread, [entry]))
                elif thread in asked:
                    asked[thread].append(entry)
                elif level == "Error":
                    calls.append([entry])
    texts = (_ADDRESS.sub("ADDRESS", "\n  ".join(call)) for call in calls)
    return list(dict.fromkeys(filter(None, texts)))
