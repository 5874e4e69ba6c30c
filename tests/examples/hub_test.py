"""Tests how the examples fetch models, from a server of the test's own."""

import json
from pathlib import Path
from unittest import mock

from tests.examples.pictures import PICTURES, png
from tests.examples.small_models import write_gpt2, write_resnet
from tests.tools.machine import ROOT, Handler, MachineTest

FILES = {"a.json": b"{}", "b.bin": bytes(range(256))}
REMOTE = "some/model/resolve/main/"


class HubTest(MachineTest):
    def setUp(self) -> None:
        super().setUp()
        self.variables["HF_ENDPOINT"] = self.url + "/"
        self.server.files.update({REMOTE + name: data for name, data in FILES.items()})
        self.folder = self.cache / "models/some/model"

    def start_fetch(self, repository: str = "some/model"):
        return self.start(ROOT / "examples/common/fetch_from_hub.sh", repository, *FILES)

    def assert_fetched(self, process) -> None:
        self.assertEqual(self.output_of(process), str(self.folder))
        self.assertEqual({path.name: path.read_bytes() for path in self.folder.iterdir()}, FILES)

    def publish(self, repository: str, folder: Path) -> None:
        for path in folder.iterdir():
            self.server.files[f"{repository}/resolve/main/{path.name}"] = path.read_bytes()

    def test_each_file_is_downloaded_once(self) -> None:
        for process in [self.start_fetch(), self.start_fetch()]:
            self.assert_fetched(process)
        self.assert_fetched(self.start_fetch())
        self.assertCountEqual(self.server.requests, self.server.files)

    def test_a_download_that_breaks_off_is_not_kept(self) -> None:
        self.server.cut_off.add(REMOTE + "b.bin")
        self.assertIn("could not download", self.errors_of(self.start_fetch()))
        self.server.cut_off.clear()
        self.assert_fetched(self.start_fetch())

    def test_a_download_that_is_killed_is_not_kept(self) -> None:
        curl = (self.bin / "curl").read_text()
        self.install("curl", 'echo half >"${*: -2:1}"; touch ~/started; sleep 60')
        process = self.start_fetch()
        self.wait_for(self.home / "started")
        self.kill(process)
        (self.bin / "curl").write_text(curl)
        self.assert_fetched(self.start_fetch())

    def test_a_web_page_is_not_kept(self) -> None:
        def end_headers(handler: Handler, end=Handler.end_headers) -> None:
            handler.send_header("Content-Type", "text/html; charset=utf-8")
            end(handler)

        with mock.patch.object(Handler, "end_headers", end_headers):
            self.assertIn("web page", self.errors_of(self.start_fetch()))
        self.assertFalse(self.folder.exists())

    def test_bad_names(self) -> None:
        self.assertIn("OWNER/NAME", self.errors_of(self.start_fetch("../model")))
        self.assertEqual(self.server.requests, [])
        self.assertIn("404", self.errors_of(self.start_fetch("no/such")))

    def test_gpt2_fetches_its_default_model(self) -> None:
        self.publish("openai-community/gpt2", write_gpt2(self.home / "small"))
        fetched, local = (
            self.output_of(self.start(ROOT / "examples/gpt2", "Hi", *flags))
            for flags in ([], ["--model=small"])
        )
        self.assertEqual(fetched, local)

    def test_resnet_names_its_classes_if_it_can(self) -> None:
        self.publish("timm/resnet18.a1_in1k", write_resnet(self.home / "small", classes=1000))
        (self.home / "a.png").write_bytes(png(PICTURES["small"]))
        command = ROOT / "examples/resnet", "a.png", "--top=1"
        _, number = self.output_of(self.start(*command)).split()
        names = json.dumps({"id2label": {i: f"name-{i}" for i in range(1000)}})
        self.server.files["microsoft/resnet-50/resolve/main/config.json"] = names.encode()
        self.assertEqual(
            self.output_of(self.start(*command)).split()[1:], [number, f"name-{number}"]
        )
