"""Compares the examples with transformers and timm on the real weights, which it downloads."""

import random
import re
import sys
import unicodedata
from array import array
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from tests.examples import references
from tests.examples.pictures import RGB, Picture, png, write_pictures
from tests.examples.programs import ProgramTest
from tests.examples.small_models import AWKWARD_TEXTS, write_gpt2

TOLERANCE = 1e-3
PROSE = (
    "A lazy library records each operation and computes nothing until a value is read. By then it "
    "has seen the whole step, so it can fuse the small operations, plan the memory and keep the "
    "plan for the next step. The café's owner, who didn't care for any of this, sold 1,024 cups of "
    "tea on Monday.\n\nOn Tuesday it rained."
)


class PretrainedTest(ProgramTest):
    def fetch(self, repository: str, *files: str) -> Path:
        for name in "model.safetensors", *files:
            self.ask("find", repository, file=name)
        return Path(self.ask("find", repository, file="config.json")).parent

    def assert_logits_match(self, name: str, ours: array, theirs: torch.Tensor) -> None:
        difference = np.abs(np.asarray(ours) - theirs.flatten().numpy()).max()
        print(f"\n  {name}: logits differ by at most {difference:.1e}", end=" ", file=sys.stderr)
        self.assertLessEqual(difference, TOLERANCE, name)


class Gpt2Test(PretrainedTest):
    def setUp(self) -> None:
        super().setUp()
        self.source = self.fetch("openai-community/gpt2", "tokenizer.json")
        self.model, self.tokenizer = references.load_gpt2(self.source)

    def test_tokens(self) -> None:
        draws = random.Random(0)
        # Libraries differ in how recent their Unicode is, so only what Python knows is assigned.
        known = [c for c in map(chr, range(0x20000)) if unicodedata.category(c) not in ("Cn", "Cs")]
        pieces = [*"".join(AWKWARD_TEXTS), *" \n'" * 30, "'s", "'ll", "<|endoftext|>"]
        texts = [*AWKWARD_TEXTS, PROSE, "x" * 100_000, " " * 100_000 + "x", "<|endoftext|>" * 999]
        texts += ["".join(draws.choices(pieces, k=300)) for _ in range(200)]
        texts.append("".join(f"a{c}'s {c}1\n\n{c}" for c in known))
        for text, tokens in zip(texts, self.probe_tokens(self.source, texts), strict=True):
            self.assertTrue(tokens == self.tokenizer.encode(text), ascii(text[:400]))

    def test_logits(self) -> None:
        tokens = self.tokenizer.encode(PROSE)
        theirs = references.gpt2_logits(self.model, tokens)
        whole, cached = self.probe_logits(self.source, tokens)
        self.assert_logits_match("one pass", whole, theirs)
        self.assert_logits_match("with the cache", cached, theirs)

    def test_greedy_text(self) -> None:
        for prompt, count in ("The meaning of life is", 70), ("こんにちは、", 15), (PROSE * 13, 8):
            ours, _ = self.run_program("examples/gpt2", "--tokens", count, prompt)
            theirs = references.greedy_text(self.model, self.tokenizer, prompt, count)
            self.assertEqual(ours, theirs + "\n")

    def test_transformers_loads_a_fine_tuned_model(self) -> None:
        (self.folder / "text").write_text(PROSE)
        flags = "--fine-tune=text", "--save=tuned", "--steps=4", "--context=32"
        self.run_program("examples/gpt2", *flags)
        tuned, tokenizer = references.load_gpt2(self.folder / "tuned")
        tokens = tokenizer.encode(PROSE)
        self.assertEqual(tokens, self.tokenizer.encode(PROSE))
        before, after = (references.gpt2_logits(model, tokens) for model in (self.model, tuned))
        old_loss, new_loss = (
            torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(tokens[1:]))
            for logits in (before, after)
        )
        self.assertLess(new_loss, old_loss - 0.3)
        ours, _ = self.probe_logits(self.folder / "tuned", tokens[:8])
        self.assert_logits_match("fine-tuned", ours, after[:8])

    def test_loads_what_transformers_saves(self) -> None:
        model, tokenizer = references.load_gpt2(write_gpt2(self.folder / "small"))
        model.half().save_pretrained(self.folder / "shards", max_shard_size="20KB")
        tokenizer.save_pretrained(self.folder / "shards")
        ours, _ = self.run_program("examples/gpt2", "--model=shards", "--tokens=20", "Hello")
        self.assertEqual(ours, references.greedy_text(model.float(), tokenizer, "Hello", 20) + "\n")


class ResNetTest(PretrainedTest):
    def write_images(self) -> list[Path]:
        paths = write_pictures(self.folder)
        large = self.folder / "large.png"
        large.write_bytes(png(Picture(641, 427, RGB)))
        for name, mode, options in (
            ("4-2-0", "RGB", {}),
            ("4-2-2", "RGB", {"subsampling": 1}),
            ("progressive", "RGB", {"subsampling": 0, "progressive": True}),
            ("grey", "L", {}),
            ("cmyk", "CMYK", {}),
        ):
            with Image.open(large) as image:
                converted = image.convert(mode)
                if mode == "CMYK":  # convert() uses no black.
                    converted = Image.merge(mode, [*converted.split()[:3], image.convert("L")])
                converted.save(self.folder / f"{name}.jpg", **options)
        return [*paths.values(), large, *sorted(self.folder.glob("*.jpg"))]

    def test_inputs_and_logits(self) -> None:
        folder, paths = self.fetch("timm/resnet18.a1_in1k"), self.write_images()
        ours, theirs = self.probe_resnet(folder, paths), references.classify(folder, paths)
        for path, (our_input, _), (their_input, _) in zip(paths, ours, theirs, strict=True):
            np.testing.assert_allclose(our_input, their_input, atol=1e-5, err_msg=path.name)
        our_logits = sum((logits for _, logits in ours), array("f"))
        their_logits = torch.stack([logits for _, logits in theirs])
        self.assert_logits_match(f"{len(paths)} images", our_logits, their_logits)

    def test_names_the_likeliest_classes_as_timm_does(self) -> None:
        path = self.folder / "image.png"
        path.write_bytes(png(Picture(300, 200)))
        [(_, logits)] = references.classify(self.fetch("timm/resnet18.a1_in1k"), [path])
        names = timm.data.ImageNetInfo()
        output, _ = self.run_program("examples/resnet", path.name)
        self.assertEqual(
            re.findall(r"% +(\d+)  (.*)", output),
            [(str(i), names.index_to_description(i)) for i in logits.topk(5)[1].tolist()],
        )
