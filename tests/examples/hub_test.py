"""Tests that the examples fetch their default models, from a server of the test's own."""

import json

from tests.examples.pictures import PICTURES, png
from tests.examples.small_models import write_gpt2, write_resnet
from tests.models.hub import HubTest


class DefaultModelsTest(HubTest):
    def test_gpt2(self) -> None:
        self.hub.publish("openai-community/gpt2", write_gpt2(self.folder / "small"))
        fetched, local = (
            self.run_program("examples/gpt2", "Hi", *flags)[0] for flags in ([], ["--model=small"])
        )
        self.assertEqual(fetched, local)

    def test_resnet_names_its_classes_if_it_can(self) -> None:
        self.hub.publish("timm/resnet18.a1_in1k", write_resnet(self.folder / "small", classes=1000))
        (self.folder / "a.png").write_bytes(png(PICTURES["small"]))
        command = "examples/resnet", "a.png", "--top=1"
        _, number = self.run_program(*command)[0].split()
        names = json.dumps({"id2label": {i: f"name-{i}" for i in range(1000)}})
        self.hub.files["microsoft/resnet-50", "config.json"] = names.encode()
        self.assertEqual(self.run_program(*command)[0].split()[1:], [number, f"name-{number}"])
