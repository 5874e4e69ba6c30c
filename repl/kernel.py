"""A Jupyter kernel over lull's prompt. repl/notebook.h describes what the two say to each other.

Usage: kernel.py install LULL_REPL
"""

import codecs
import contextlib
import json
import os
import re
import secrets
import select
import shutil
import subprocess
import sys
import tempfile
import tty
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from jupyter_client.kernelspec import KernelSpecManager

Reply = dict[str, Any]
INTERRUPTED = "130"


class Prompt:
    """A running lull-repl."""

    def __init__(self) -> None:
        # Its first byte occurs nowhere in UTF-8, so no text is held back as a possible start.
        self._token = b"\xff" + secrets.token_hex().encode()
        # On a terminal, progress bars are redrawn and errors are coloured.
        self._errors, theirs = os.openpty()
        tty.setraw(theirs)
        self._process = subprocess.Popen(
            [os.environ["LULL_REPL"]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=theirs,
            env={**os.environb, b"LULL_REPL_TOKEN": self._token},
        )
        self._theirs = theirs  # Kept open, or the other end would fail once the process has ended.
        self._unread = b""

    def ask(self, kind: str, text: str) -> Iterator[tuple[str, bytes]]:
        """Yields what it prints and sends, up to "done", or to "died" with its exit status."""
        assert self._process.stdin and self._process.stdout
        body = text.encode(errors="replace")
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{kind} {len(body)}\n".encode() + body)
            self._process.stdin.flush()
        output = self._process.stdout.fileno()
        while True:
            ready = select.select([output, self._errors], [], [])[0]
            more = os.read(output, 1 << 16) if output in ready else None
            yield from self._printed_errors()
            if more == b"":
                yield "died", str(self._process.wait()).encode()
                return
            self._unread += more or b""
            for message in self._messages():
                yield message
                if message[0] == "done":
                    return

    def close(self) -> None:
        """Lets it destroy its variables, unless it is busy."""
        try:
            self._process.communicate(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
        os.close(self._errors)
        os.close(self._theirs)

    def _printed_errors(self) -> Iterator[tuple[str, bytes]]:
        while select.select([self._errors], [], [], 0)[0]:
            yield "stderr", os.read(self._errors, 1 << 16)

    def _messages(self) -> Iterator[tuple[str, bytes]]:
        while True:
            start = self._unread.find(self._token)
            if start < 0:  # The end may be a part of the token.
                start = self._unread.rfind(self._token[:1])
                if start < 0 or not self._token.startswith(self._unread[start:]):
                    start = len(self._unread)
            printed, self._unread = self._unread[:start], self._unread[start:]
            if printed:
                yield "stdout", printed
            head = re.match(re.escape(self._token) + rb"(\w+) (\d+)\n", self._unread)
            if not head or len(self._unread) < (end := head.end() + int(head[2])):
                return
            body, self._unread = self._unread[head.end() : end], self._unread[end:]
            yield head[1].decode(), body


def drawn_graph(dot: str) -> Reply:
    if shutil.which("dot") is None:
        return {"text/plain": f"{dot}\nInstall Graphviz to see this as a picture."}
    done = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True)
    return {"text/plain": dot + done.stderr} | (
        {"image/svg+xml": done.stdout} if done.stdout else {}
    )


class LullKernel(Kernel):  # type: ignore[misc]
    implementation = "lull"
    implementation_version = "0.1.0"
    banner = "lull, in cling. help() gives a summary."
    language_info: ClassVar[Reply] = {
        "name": "c++",
        "mimetype": "text/x-c++src",
        "file_extension": ".cpp",
        "codemirror_mode": "text/x-c++src",
    }

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._prompt = Prompt()

    def pre_handler_hook(self) -> None:
        """Leaves SIGINT ignored here. Jupyter sends it to the prompt too, which stops the cell."""

    def post_handler_hook(self) -> None:
        pass

    async def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> Reply:
        decoders = {
            name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")
        }
        for kind, body in self._prompt.ask("run", code):
            text = (
                decoders[kind].decode(body) if kind in decoders else body.decode(errors="replace")
            )
            if not silent:
                self._show(kind, text)
        reply = {"execution_count": self.execution_count}
        if kind == "done" and text == "0":
            return reply | {"status": "ok", "payload": [], "user_expressions": {}}
        reason = "the cell was interrupted" if text == INTERRUPTED else "the cell failed"
        if kind == "died":
            reason = f"the prompt ended with status {text}; a new one has none of its variables"
            self._prompt.close()
            self._prompt = Prompt()
        error = {"ename": "error", "evalue": reason, "traceback": [reason]}
        self.send_response(self.iopub_socket, "error", error)
        return reply | {"status": "error"} | error

    async def do_complete(self, code: str, cursor_pos: int) -> Reply:
        before = code[:cursor_pos]
        start, *choices = self._answer("complete", before).split("\n")
        first = len(before.encode()[: int(start or 0)].decode())
        return {
            "status": "ok",
            "matches": choices,
            "cursor_start": first,
            "cursor_end": cursor_pos,
            "metadata": {},
        }

    async def do_inspect(self, code: str, cursor_pos: int, *_: Any, **__: Any) -> Reply:
        rest = re.split(r"\W", code[cursor_pos:], maxsplit=1)[0]
        name = re.split(r"[^\w:.]", (code[:cursor_pos] + rest).rstrip("( "))[-1]
        data = {"text/plain": self._answer("help", name)} if name else {}
        return {"status": "ok", "found": bool(data), "data": data, "metadata": {}}

    async def do_shutdown(self, restart: bool) -> Reply:
        self._prompt.close()
        return {"status": "ok", "restart": restart}

    def _answer(self, kind: str, text: str) -> str:
        return dict(self._prompt.ask(kind, text)).get("done", b"").decode(errors="replace")

    def _show(self, kind: str, text: str) -> None:
        if kind in ("stdout", "stderr"):
            self.send_response(self.iopub_socket, "stream", {"name": kind, "text": text})
        elif kind == "text":
            result = {
                "data": {"text/plain": text.rstrip("\n")},
                "execution_count": self.execution_count,
            }
            self.send_response(self.iopub_socket, "execute_result", result | {"metadata": {}})
        elif kind in ("svg", "dot"):
            data = (
                drawn_graph(text)
                if kind == "dot"
                else {"image/svg+xml": text, "text/plain": "A figure"}
            )
            self.send_response(self.iopub_socket, "display_data", {"data": data, "metadata": {}})


def install(launcher: str) -> None:
    """For this user. The kernel finds cling and Graphviz where this command would."""
    names = "PATH", "LULL_REPL_INCLUDE", "LULL_REPL_LIBRARY", "LULL_REPL_SHARE"
    spec = {
        "argv": [sys.executable, str(Path(__file__).absolute()), "-f", "{connection_file}"],
        "display_name": "C++ with lull",
        "language": "c++",
        "env": {name: os.environ[name] for name in names}
        | {"LULL_REPL": str(Path(launcher).absolute())},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.json").write_text(json.dumps(spec, indent=2))
        place = KernelSpecManager().install_kernel_spec(folder, "lull", user=True)
    print(f'Installed the kernel "C++ with lull" in {place}')


if __name__ == "__main__":
    if sys.argv[1:2] == ["install"]:
        install(sys.argv[2])
    else:
        IPKernelApp.launch_instance(kernel_class=LullKernel)
