"""Tests //examples:chat and //examples:lora on a small model."""

import json
import re
import subprocess

from tests.examples.programs import ROOT, TRAINING_TEXT, ProgramTest
from tests.examples.small_models import write_gpt2


class LanguageTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = write_gpt2(self.folder / "small")

    def chat(self, lines: bytes) -> subprocess.CompletedProcess:
        command = ROOT / "examples/chat", "--model=small", "--tokens=5"
        return subprocess.run(command, input=lines, env=self.variables, capture_output=True)

    def test_each_reply_follows_all_turns_before_it(self) -> None:
        self.assertIn(b"no chat template", self.chat(b"Hi\n").stderr)
        template = "{% for m in messages %}{{ m.role[0] + m.content }}{% endfor %}a"
        (self.model / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        text, replies = "", ""
        for line in "Hi", "Why?":
            text += f"u{line}a"
            prompts = self.probe_tokens(self.model, [text])
            [pieces] = self.ask("generate", self.model, prompts=prompts, max_tokens=5, text=True)[
                "pieces"
            ]
            text += "".join(pieces)
            replies += "".join(pieces) + "\n"
        done = self.chat(b"Hi\r\n\nWhy?")
        self.assertEqual(done.stdout.decode(), replies)
        self.assertEqual(len(re.findall(rb"5 tokens.* a second", done.stderr)), 2)

    def test_lora_learns_and_saves_the_adapters_alone(self) -> None:
        (self.folder / "text").write_text(TRAINING_TEXT)
        output, _ = self.run_program("examples/lora", "text", "--model=small", "--steps=30")
        losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
        self.assertLess(losses[-1], losses[0] - 0.5)
        names = self.ask("load", self.folder / "adapters.safetensors")["tensors"]
        self.assertEqual([".lora_" in name for name in names], [True] * 16)
