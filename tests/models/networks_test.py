"""Tests each family of models on made-up weights, against what transformers gave."""

import json
import math
import re

from tests.examples.small_models import edit_json
from tests.models import networks
from tests.models.networks import CONTEXT, ENCODERS, LANGUAGE_MODELS, TOKENS, WIDTH, write_model
from tests.models.recorded import RecordedTest


class LanguageModelTest(RecordedTest):
    def test_logits_with_and_without_the_cache(self) -> None:
        for name in LANGUAGE_MODELS:
            for logits in self.probe_logits(write_model(self.folder, name), TOKENS):
                with self.subTest(name):
                    self.assert_summary(logits, self.expected[name]["logits"])

    def test_fewer_bits_stay_near(self) -> None:
        model = write_model(self.folder, "qwen3")
        exact = self.ask("logits", model, tokens=[TOKENS])
        for options, least, most in (
            ({"dtype": "f64"}, 0, 1e-5),
            ({"dtype": "f16"}, 1e-5, 0.005),
            ({"dtype": "bf16"}, 1e-3, 0.05),
            ({"bits": 8}, 1e-3, 0.05),
            ({"bits": 4}, 0.05, 0.5),
        ):
            logits = self.ask("logits", model, tokens=[TOKENS], runs=[60] + [1] * 10, **options)
            self.assertTrue(least < math.dist(logits, exact) / math.hypot(*exact) < most, options)

    def test_adapters_train_and_are_merged_when_saved(self) -> None:
        model, saved, rows = (
            write_model(self.folder, "llama3"),
            self.folder / "saved",
            [TOKENS[:20]],
        )
        for options in {"bits": 4}, {"dtype": "bf16"}, {}:
            answer = self.ask(
                "adapt", model, tokens=rows, folder=saved, layers=["up_proj"], **options
            )
            self.assertLess(answer["losses"][-1], answer["losses"][0] - 0.5)
            self.assertEqual(len(answer["adapters"]), 4)
            self.assertEqual(answer["cached"], answer["fresh"])
            head = (saved / "model.safetensors").read_bytes()[:9000]
            self.assertEqual(set(re.findall(rb'"dtype":"(\w+)"', head)), {b"F32"})
            merged = self.ask("logits", saved, tokens=rows)
            error = math.dist(merged, answer["logits"]) / math.hypot(*merged)
            self.assertLess(error, 0.05 if options else 1e-5, options)
        self.assert_error("ValueError", "absent", "adapt", model, tokens=rows, layers=["absent"])

    def test_another_models_files_do_not_pass_for_a_saved_ones(self) -> None:
        (saved := self.folder / "saved").mkdir()
        (saved / "chat_template.jinja").write_text("old")
        model = write_model(self.folder, "llama3")
        self.assert_error(
            "FileError", "chat_template.jinja", "adapt", model, tokens=[TOKENS[:9]], folder=saved
        )
        self.assertEqual((saved / "chat_template.jinja").read_text(), "old")
        self.ask("logits", saved, tokens=[TOKENS])

    def test_a_head_that_differs_from_the_table_is_not_tied(self) -> None:
        model = write_model(self.folder, "mistral")
        edit_json(model / "config.json", tie_word_embeddings=True)
        self.assert_summary(
            self.ask("logits", model, tokens=[TOKENS]), self.expected["mistral"]["logits"]
        )

    def test_a_config_may_have_a_bom_and_crlf(self) -> None:
        model = write_model(self.folder, "smollm2")
        text = json.dumps(LANGUAGE_MODELS["smollm2"], indent=2)
        (model / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
        self.assert_summary(
            self.ask("logits", model, tokens=[TOKENS]), self.expected["smollm2"]["logits"]
        )

    def test_what_is_unknown_is_named(self) -> None:
        model = write_model(self.folder, "smollm2")
        for reason, changes in (
            ("gemma", {"model_type": "gemma"}),
            ("mish", {"hidden_act": "mish"}),
            ("longrope", {"rope_scaling": {"rope_type": "longrope"}}),
            ("mscale", {"rope_scaling": {"rope_type": "yarn", "mscale": 1}}),
            ("partial_rotary_factor", {"partial_rotary_factor": 0.5}),
            ("quantization_config", {"quantization_config": {"bits": 4}}),
            ("lack lm_head.weight", {"tie_word_embeddings": False}),
            ("lack model.layers.2", {"num_hidden_layers": 1 << 20}),
            ("model.layers.1", {"num_hidden_layers": 1}),
            ("has shape", {"hidden_size": 64}),
        ):
            (model / "config.json").write_text(json.dumps(LANGUAGE_MODELS["smollm2"] | changes))
            self.assert_error("FileError", reason, "logits", model, tokens=[TOKENS])

    def test_tokens_past_the_context(self) -> None:
        model, rows = write_model(self.folder, "smollm2"), [[5] * (CONTEXT + 1)]
        for more in {}, {"runs": [CONTEXT, 1]}:
            self.assert_error(
                "ValueError", f"context is {CONTEXT}", "logits", model, tokens=rows, **more
            )


class EncoderTest(RecordedTest):
    def test_states(self) -> None:
        for name in ENCODERS:
            types = {} if name == "distilbert" else {"types": networks.TYPES}
            model = write_model(self.folder, name)
            states = self.ask(
                "states", model, tokens=networks.ROWS, lengths=networks.LENGTHS, **types
            )
            with self.subTest(name):
                self.assert_summary(
                    states[: sum(networks.LENGTHS) * WIDTH], self.expected[f"{name} states"]
                )

    def test_embeddings_pool_each_texts_own_states(self) -> None:
        model, texts = (
            write_model(self.folder, "roberta"),
            ["Hi", "A longer text, by far.", "Three"],
        )
        states = [
            self.ask("states", model, tokens=[row]) for row in self.probe_tokens(model, texts)
        ]
        (model / "pool").mkdir()
        modules = [{"type": "models.Pooling", "path": "pool"}, {"type": "models.Normalize"}]
        (model / "modules.json").write_text(json.dumps(modules))
        for mode, pool in ("mean_tokens", sum), ("max_tokens", max), ("cls_token", lambda x: x[0]):
            (model / "pool/config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))
            rows = [[pool(own[i::WIDTH]) for i in range(WIDTH)] for own in states]
            wanted = [value / math.hypot(*row) for row in rows for value in row]
            self.assert_close(self.ask("embed", model, texts=texts), wanted, 1e-5)
        self.assertEqual(self.ask("embed", model, texts=[]), [])

    def test_a_long_text_is_cut_only_if_asked(self) -> None:
        model = write_model(self.folder, "bert")
        self.assert_error("ValueError", "text 1 has 200", "embed", model, texts=["a", "~" * 200])
        cut = self.ask("embed", model, texts=["~" * 200], truncate=True)
        self.assertEqual(cut, self.ask("embed", model, texts=["~" * CONTEXT]))

    def test_what_is_unknown_is_named(self) -> None:
        model = write_model(self.folder, "bert")
        edit_json(model / "config.json", position_embedding_type="relative_key")
        self.assert_error("FileError", "relative_key", "embed", model, texts=[])
        model = write_model(self.folder, "roberta")
        edit_json(model / "config.json", pad_token_id=CONTEXT - 1)
        self.assert_error("FileError", "no room", "embed", model, texts=["a"], truncate=True)
