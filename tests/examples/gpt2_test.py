"""Tests //examples:gpt2 on a small model, against what transformers gave for it."""

import json
import math
import re
from collections import Counter

from tests.examples import programs
from tests.examples.programs import PROMPT, TOKENS, ProgramTest, fingerprint, recorded
from tests.examples.small_models import AWKWARD_TEXTS, CONTEXT, edit_json, write_gpt2

GPT2 = "examples/gpt2"


class Gpt2Test(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.model = write_gpt2(self.folder / "small")
        self.expected = recorded()["gpt2"]
        (self.folder / "text").write_text(programs.TRAINING_TEXT)

    def generate(self, *flags: object, prompt: str = PROMPT) -> str:
        return self.run_program(GPT2, "--model", "small", *flags, "--", prompt)[0]

    def fine_tune(self, *flags: object, ranks: int = 0) -> list[float]:
        steps, rate = programs.TRAINING_STEPS, programs.LEARNING_RATE
        common = "--model=small", "--fine-tune=text", f"--steps={steps}", f"--learning-rate={rate}"
        _, progress = self.run_program(GPT2, *common, *flags, ranks=ranks)
        return [float(loss) for loss in re.findall(r"loss (\S+)", progress)]

    def test_tokens(self) -> None:
        self.assertEqual(self.probe_tokens(self.model, AWKWARD_TEXTS), self.expected["tokens"])

    def test_merges_may_be_lists(self) -> None:
        model = json.loads((self.model / "tokenizer.json").read_text())["model"]
        model["merges"] = [merge.split(" ") for merge in model["merges"]]
        edit_json(self.model / "tokenizer.json", model=model)
        self.test_tokens()

    def test_logits_with_and_without_the_cache(self) -> None:
        for logits in self.probe_logits(self.model, TOKENS):
            self.assert_close(logits[-8:], self.expected["last_logits"], 1e-4)
            self.assert_close(fingerprint(logits), self.expected["logits"], 1e-2)

    def test_greedy_text(self) -> None:
        self.assertEqual(
            self.generate("--tokens", programs.NEW_TOKENS), self.expected["text"] + "\n"
        )

    def test_sampling_at_its_limits_is_greedy(self) -> None:
        greedy = self.generate()
        self.assertEqual(self.generate("--top-k=1"), greedy)
        self.assertEqual(self.generate("--temperature=1e-300", "--top-k=0"), greedy)

    def test_sampling_follows_the_seed(self) -> None:
        texts = [self.generate("--top-k=9999", "--seed", seed) for seed in (1, 1, 2)]
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])

    def test_sampling_follows_the_probabilities(self) -> None:
        draws, temperature = 200, 0.2
        flags = "--tokens=1", "--top-k=3", f"--temperature={temperature}", "--seed"
        counts = Counter(self.generate(*flags, seed) for seed in range(draws))
        weights = Counter()
        for text, logit in self.expected["likeliest"]:
            weights[text + "\n"] += math.exp(logit / temperature)
        self.assertLessEqual(set(counts), set(weights))
        for text, weight in weights.items():
            share = weight / weights.total()
            deviation = math.sqrt(share * (1 - share) / draws)
            self.assertAlmostEqual(counts[text] / draws, share, delta=3.5 * deviation)

    def test_stops_when_the_context_is_full(self) -> None:
        _, note = self.run_program(GPT2, "--model=small", "~" * (CONTEXT - 2))
        self.assertRegex(note, "^3 tokens.*context is full")

    def test_stops_at_the_end_of_text(self) -> None:
        edit_json(self.model / "config.json", eos_token_id=self.expected["first_token"])
        self.assertEqual(self.generate(), PROMPT + "\n")

    def test_a_prompt_may_start_with_a_dash(self) -> None:
        self.assertTrue(self.generate(prompt="--help").startswith("--help"))

    def test_broken_utf8_counts_as_a_replacement_character(self) -> None:
        self.assertEqual(self.generate(prompt=b"caf\xe9"), self.generate(prompt="caf\ufffd"))

    def test_fine_tuning(self) -> None:
        self.assert_close(self.fine_tune("--save=new/tuned"), self.expected["losses"], 1e-3)
        logits, _ = self.probe_logits(self.folder / "new/tuned", TOKENS)
        self.assert_close(logits[-8:], self.expected["tuned_logits"], 1e-3)
        self.run_program(GPT2, "--model=new/tuned", PROMPT)

    def test_fine_tuning_on_two_ranks(self) -> None:
        """The text is one window, so the joint batch is that of one rank, twice."""
        self.assert_close(self.fine_tune("--save=tuned", ranks=2), self.expected["losses"], 1e-3)
        logits, _ = self.probe_logits(self.folder / "tuned", TOKENS)
        self.assert_close(logits[-8:], self.expected["tuned_logits"], 1e-3)

    def test_fine_tuning_in_place_with_dropout_and_windows(self) -> None:
        edit_json(self.model / "config.json", embd_pdrop=0.1, attn_pdrop=0.1, resid_pdrop=0.1)
        self.test_greedy_text()
        first, second = (self.fine_tune("--save=small", "--context=8", "--batch=16") for _ in "12")
        self.assertLess(second[0], first[0] - 1)

    def test_a_run_that_diverges_saves_nothing(self) -> None:
        flags = "--model=small", "--fine-tune=text", "--save=out", "--learning-rate=1e30"
        self.assert_refuses("no longer finite", GPT2, *flags)
        self.assertEqual(list((self.folder / "out").iterdir()), [])

    def test_bad_arguments(self) -> None:
        (self.folder / "empty").touch()
        for reason, *arguments in (
            ("the prompt is empty", ""),
            (
                f"has {CONTEXT + 1} tokens, but the model's context is {CONTEXT}",
                "~" * (CONTEXT + 1),
            ),
            ("not expected: words", "two", "words"),
            ("not expected: --token=3", "--token=3"),
            ("--tokens: 1 required", "--tokens"),
            ("--tokens: needs a whole number", "--tokens=0"),
            ("--seed: needs a whole number", "--seed=99999999999999999999"),
            ("--top-k: needs a whole number", "--top-k=1.5"),
            ("--temperature: needs a number", "--temperature=-1"),
            ("not 'nan'", "--temperature=nan"),
            ("--steps requires --fine-tune", "--steps=3"),
            ("--save: needs a path", "--fine-tune=text", "--save", ""),
            ("--save: needs a value", "--fine-tune=text", "--save=", "hello"),
            ("--fine-tune requires --save", "--fine-tune=text"),
            ("No such file", "--fine-tune=absent", "--save=out"),
            ("it is a folder", "--fine-tune=small", "--save=out"),
            ("fewer than two tokens", "--fine-tune=empty", "--save=out"),
            ("cannot write to the folder", "--fine-tune=text", "--save=text/out"),
            ("there is no folder", "--model=./absent"),
            ("model is a folder", "--model=text"),
        ):
            self.assert_refuses(reason, GPT2, "--model=small", *arguments)

    def test_bad_folders(self) -> None:
        for reason, file, changes in (
            ('"mamba" is not supported', "config.json", {"model_type": "mamba"}),
            ("activation_function", "config.json", {"activation_function": "mish"}),
            ("n_head does not divide", "config.json", {"n_head": 5}),
            ("n_layer is 0", "config.json", {"n_layer": 0}),
            ("lack h.2.", "config.json", {"n_layer": 3}),
            ("wpe.weight has shape", "config.json", {"n_positions": 7}),
            ("Novel", "tokenizer.json", {"pre_tokenizer": {"type": "Novel"}}),
        ):
            original = (self.model / file).read_bytes()
            edit_json(self.model / file, **changes)
            self.assert_refuses(reason, GPT2, "--model=small")
            (self.model / file).write_bytes(original)
        for file in "tokenizer.json", "model.safetensors", "config.json":
            (self.model / file).write_bytes((self.model / file).read_bytes()[:-9])
            self.assert_refuses(file, GPT2, "--model=small")
            (self.model / file).unlink()
            self.assert_refuses(file, GPT2, "--model=small")
