"""Tests //examples:resnet on made-up weights and pictures, against what timm gave for them."""

import math
import struct

from tests.examples.pictures import PICTURES, chunk, png, write_pictures
from tests.examples.programs import ProgramTest, fingerprint, recorded
from tests.examples.small_models import CLASSES, edit_json, write_resnet

RESNET = "examples/resnet"


class ResNetTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = write_resnet(self.folder / "small")
        self.expected = recorded()["resnet"]
        self.wide = png(PICTURES["wide"])
        (self.folder / "wide.jpg").write_bytes(self.wide)  # The extension does not matter.

    def test_inputs_and_logits(self) -> None:
        paths = write_pictures(self.folder)
        results = self.probe_resnet(self.model, paths.values())
        for name, (inputs, logits) in zip(paths, results, strict=True):
            with self.subTest(name):
                # A step of 1 in one byte would make this 0.013 or more.
                self.assert_close(fingerprint(inputs), self.expected[name]["input"], 2e-3)
                self.assert_close(logits, self.expected[name]["logits"], 1e-4)

    def test_bilinear_resizing(self) -> None:
        model = write_resnet(self.folder / "bilinear", "bilinear")
        [(inputs, _)] = self.probe_resnet(model, [self.folder / "wide.jpg"])
        self.assert_close(fingerprint(inputs), self.expected["bilinear"]["input"], 2e-3)

    def test_prints_the_likeliest_classes(self) -> None:
        weights = [math.exp(logit) for logit in self.expected["wide"]["logits"]]
        order = sorted(range(len(CLASSES)), key=lambda number: -weights[number])
        for flags, count in ((), 5), (("--top=99",), len(CLASSES)):
            output, _ = self.run_program(RESNET, "wide.jpg", "--model=small", *flags)
            rows = [line.split(maxsplit=2) for line in output.splitlines()]
            self.assertEqual(
                [row[1:] for row in rows], [[str(i), CLASSES[i]] for i in order[:count]]
            )
            percents = (100 * weights[i] / sum(weights) for i in order[:count])
            self.assert_close((float(row[0].rstrip("%")) for row in rows), percents, 0.01)

    def test_bad_images(self) -> None:
        huge = chunk(b"IHDR", struct.pack(">II5B", 900000, 900000, 8, 2, 0, 0, 0))
        for reason, content in (
            ("neither a JPEG nor a PNG", b""),
            ("neither a JPEG nor a PNG", b"GIF89a"),
            ("cut off", self.wide[:-100]),
            ("CRC error", self.wide[:17] + b"\1" + self.wide[18:]),
            ("pixels", self.wide[:8] + huge + self.wide[33:]),
        ):
            (self.folder / "bad.png").write_bytes(content)
            self.assert_refuses(reason, RESNET, "--model=small", "bad.png")

    def test_bad_arguments(self) -> None:
        for reason, *arguments in (
            ("IMAGE is required",),
            ("No such file", "absent.png"),
            ("is a directory", "small"),
            ("--top: needs a whole number", "wide.jpg", "--top=0"),
        ):
            self.assert_refuses(reason, RESNET, "--model=small", *arguments)

    def test_bad_folders(self) -> None:
        for reason, changes in (
            ("fc.bias has shape", {"num_classes": 2, "label_names": ["a", "b"]}),
            ("label_names", {"num_classes": 3}),
            ("not timm's resnet18", {"architecture": "resnet50"}),
        ):
            edit_json(self.model / "config.json", **changes)
            self.assert_refuses(reason, RESNET, "--model=small", "wide.jpg")
