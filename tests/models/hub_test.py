"""Tests downloads, from a server of the test's own."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.models.hub import HubTest
from tests.models.networks import write_model

NAME = "some/model"
FILES = {"a.json": b"{}", "sub/b.bin": bytes(range(251)) * 8}


class DownloadTest(HubTest):
    def setUp(self) -> None:
        super().setUp()
        self.hub.files.update({(NAME, file): content for file, content in FILES.items()})
        self.home = self.cache / "models--some--model"

    def fetch(self, file: str = "sub/b.bin", name: str = NAME) -> Path:
        path = Path(self.ask("find", name, file=file))
        self.assertEqual(path.read_bytes(), FILES[file])
        return path

    def assert_fails(self, reason: str, file: str = "sub/b.bin", name: str = NAME) -> None:
        self.assert_error("FileError", reason, "find", name, file=file)

    def ranges(self) -> list[str | None]:
        return [headers.get("Range") for _, _, headers in self.store.requests]

    def test_the_cache_is_laid_out_as_hugging_faces_is(self) -> None:
        path = self.fetch()
        self.assertEqual(path, self.home / "snapshots" / self.hub.commit / "sub/b.bin")
        digest = hashlib.sha256(FILES["sub/b.bin"]).hexdigest()
        self.assertEqual(path.readlink(), Path("../../../blobs", digest))
        self.assertEqual((self.home / "refs/main").read_text(), self.hub.commit)

    def test_each_file_is_downloaded_once(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: self.fetch(), range(3)))
        self.assertEqual(self.ranges(), [None])
        self.hub.requests.clear()
        self.fetch()
        self.assertEqual(self.hub.requests, [])

    def test_all_files_come_from_one_revision_until_main_is_asked_for(self) -> None:
        self.fetch("a.json")
        self.hub.commit = "b" * 40
        self.assertIn("a" * 40, self.fetch().parts)
        self.assertIn("b" * 40, self.fetch(name=NAME + "@main").parts)
        self.assertIn("c" * 40, self.fetch(name=f"{NAME}@{'c' * 40}").parts)

    def test_it_retries_and_resumes(self) -> None:
        self.store.faults = ["cut", 503, "cut"]
        self.fetch()
        self.assertEqual(self.ranges(), [None, "bytes=1004-", "bytes=1004-", "bytes=1506-"])

    def test_a_later_run_resumes(self) -> None:
        self.store.faults = ["cut", 403]
        self.assert_fails("403")
        self.fetch()
        self.assertEqual(self.ranges()[-1], "bytes=1004-")

    def test_a_server_without_ranges_starts_again(self) -> None:
        self.store.faults = ["cut", "no ranges"]
        self.fetch()

    def test_what_has_the_wrong_hash_is_not_kept(self) -> None:
        for server, file in (self.store, "sub/b.bin"), (self.hub, "a.json"):
            server.faults = ["damaged"] * 2
            self.assert_fails("hash", file)
            self.fetch(file)

    def test_the_token_goes_to_the_hub_alone(self) -> None:
        self.variables["HF_TOKEN"] = "made-up"
        self.fetch()
        for server, wanted in (self.hub, "Bearer made-up"), (self.store, None):
            self.assertEqual(
                {sent.get("Authorization") for _, _, sent in server.requests}, {wanted}
            )

    def test_offline(self) -> None:
        self.fetch("a.json")
        self.hub.requests.clear()
        self.variables["HF_HUB_OFFLINE"] = "1"
        self.fetch("a.json", NAME + "@main")
        self.assert_fails("HF_HUB_OFFLINE")
        self.assert_fails("HF_HUB_OFFLINE", name="other/model")
        self.assertEqual(self.hub.requests, [])

    def test_offline_an_encoder_does_not_guess_its_pooling(self) -> None:
        model = write_model(self.folder, "bert")
        self.hub.publish(NAME, model)
        for path in model.iterdir():
            self.ask("find", NAME, file=path.name)
        self.variables["HF_HUB_OFFLINE"] = "1"
        self.assert_error("FileError", "modules.json", "embed", NAME, texts=["a"])
        self.variables["HF_HUB_OFFLINE"] = "0"
        online = self.ask("embed", NAME, texts=["a"])
        self.variables["HF_HUB_OFFLINE"] = "1"
        self.assertEqual(self.ask("embed", NAME, texts=["a"]), online)

    def test_bad_names(self) -> None:
        for name in "../model", "model", "a/b@..", "a/b/c", "a b/c":
            self.assert_fails("OWNER/NAME", name=name)
        for file in "../a.json", "/a.json", "":
            self.assert_fails("no name for a file", file)
        self.assertEqual(self.hub.requests, [])
        self.assert_fails("404", name="no/such")
        self.assert_fails("absent", "absent")

    def test_names_from_the_server_stay_in_the_cache(self) -> None:
        for header in "X-Repo-Commit", "ETag":
            self.hub.headers = {header: "../" * 4 + "a" * 28}
            self.assert_fails("no commit, hash and size", "a.json")
        self.assertEqual(list(self.folder.iterdir()), [])
        self.hub.headers = {}
        self.hub.files[NAME, "config.json"] = b'{"model_type": "llama"}'
        index = {"weight_map": {"w": "../../w.safetensors"}}
        self.hub.files[NAME, "model.safetensors.index.json"] = json.dumps(index).encode()
        self.assert_error("FileError", "no name for a file", "logits", NAME)
