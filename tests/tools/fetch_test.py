"""Tests examples/common/fetch_fashion_mnist.sh on small files, with stand-ins for apt and dpkg."""

import gzip
import hashlib
from pathlib import Path

from tests.tools.machine import ROOT, MachineTest

CONTENTS = {"images": bytes(range(256)) * 8, "labels": b"0123456789"}

# The "package" is the folder ~/package.
DPKG = """
case $1 in
  --listfiles) [[ -e ~/installed ]] && find ~/package ;;
  --extract) [[ -e $2 ]] && cp -r ~/package "$3" ;;
esac
"""
# Finds the package only in lists that have been updated, and updates none but private ones.
APT_GET = """
echo "$*" >>~/calls
lists=~/lists
while [[ $1 == -o ]]; do
  [[ $2 != Dir::State::Lists=* ]] || lists=${2#*=}
  shift 2
done
case $1 in
  update) [[ -d $lists/partial ]] && touch "$lists/updated" ;;
  download) [[ -e $lists/updated ]] && touch "$2_1_all.deb" ;;
esac
"""


class FetchTest(MachineTest):
    def setUp(self):
        super().setUp()
        self.sums = self.home / "sums"
        self.sums.write_text(
            "".join(f"{hashlib.sha256(c).hexdigest()}  {name}\n" for name, c in CONTENTS.items())
        )
        (self.home / "package").mkdir()
        for name, content in CONTENTS.items():
            # As in life, the two sources differ in their gzip headers.
            self.server.files[f"{name}.gz"] = gzip.compress(content, mtime=1)
            (self.home / f"package/{name}.gz").write_bytes(gzip.compress(content, mtime=2))

    def start_fetch(self):
        return self.start(ROOT / "examples/common/fetch_fashion_mnist.sh", self.sums)

    def assert_fetched(self, process):
        folder = Path(self.output_of(process))
        self.assertEqual(folder, self.cache / "fashion-mnist")
        found = {path.stem: gzip.decompress(path.read_bytes()) for path in folder.iterdir()}
        self.assertEqual(found, CONTENTS)

    def assert_refused(self, reason):
        self.assertIn(reason, self.errors_of(self.start_fetch()))
        self.assertEqual([path.name for path in self.cache.iterdir()], ["fashion-mnist.lock"])


class DownloadTest(FetchTest):
    def setUp(self):
        super().setUp()
        self.variables["LULL_FASHION_MNIST_URL"] = self.url

    def test_a_second_run_downloads_nothing(self):
        for _ in range(2):
            self.assert_fetched(self.start_fetch())
        self.assertCountEqual(self.server.requests, self.server.files)

    def test_two_runs_at_once_share_one_download(self):
        for process in [self.start_fetch(), self.start_fetch()]:
            self.assert_fetched(process)
        self.assertCountEqual(self.server.requests, self.server.files)

    def test_refuses_a_wrong_hash(self):
        self.server.files["labels.gz"] = gzip.compress(b"other")
        self.assert_refused(hashlib.sha256(b"other").hexdigest())

    def test_refuses_a_cut_off_file(self):
        self.server.files["images.gz"] = self.server.files["images.gz"][:-20]
        self.assert_refused("images.gz is damaged or cut off")

    def test_recovers_from_a_cut_off_download(self):
        self.server.cut_off.add("images.gz")
        self.assert_refused("no source gave an intact copy")
        self.server.cut_off.clear()
        self.assert_fetched(self.start_fetch())

    def test_recovers_from_an_interruption(self):
        curl = (self.bin / "curl").read_text()
        self.install("curl", 'echo partial >"${*: -2:1}"; touch ~/started; sleep 60')
        interrupted = self.start_fetch()
        self.wait_for(self.home / "started")
        self.kill(interrupted)
        (self.bin / "curl").write_text(curl)
        self.assert_fetched(self.start_fetch())

    def test_replaces_a_deleted_file(self):
        self.assert_fetched(self.start_fetch())
        (self.cache / "fashion-mnist/labels.gz").unlink()
        self.assert_fetched(self.start_fetch())


class DebianTest(FetchTest):
    def setUp(self):
        super().setUp()
        self.install("dpkg", DPKG)
        self.install("apt-get", APT_GET)
        self.install("curl", 'echo "asked for ${*: -1}" >&2; exit 6')

    def test_copies_an_installed_package(self):
        (self.home / "installed").touch()
        self.assert_fetched(self.start_fetch())
        self.assertFalse((self.home / "calls").exists())

    def test_downloads_the_package(self):
        (self.home / "lists").mkdir()
        (self.home / "lists/updated").touch()
        self.assert_fetched(self.start_fetch())
        self.assertEqual((self.home / "calls").read_text(), "download dataset-fashion-mnist\n")

    def test_updates_private_lists_when_the_systems_are_empty(self):
        self.assert_fetched(self.start_fetch())

    def test_turns_to_the_publisher_when_the_package_is_wrong(self):
        (self.home / "package/labels.gz").write_bytes(gzip.compress(b"other"))
        self.assert_refused("asked for http://fashion-mnist.")

    def test_turns_to_the_publisher_without_apt(self):
        (self.bin / "apt-get").unlink()
        (self.bin / "dpkg").unlink()
        self.assert_refused("asked for http://fashion-mnist.")
