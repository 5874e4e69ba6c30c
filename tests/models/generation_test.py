"""Tests generation on made-up weights, against what transformers gave."""

import math
from collections import Counter

from tests.examples.small_models import byte_level_tokenizer, edit_json
from tests.models.networks import (
    CONTEXT,
    LANGUAGE_MODELS,
    NEW_TOKENS,
    PROMPTS,
    TOKENS,
    VOCABULARY,
    write_model,
)
from tests.models.recorded import RecordedTest


class GenerationTest(RecordedTest):
    def setUp(self) -> None:
        super().setUp()
        self.model, self.greedy = (
            write_model(self.folder, "llama3"),
            self.expected["llama3"]["greedy"],
        )

    def generate(self, prompts: list[list[int]] = PROMPTS, **options: object) -> dict:
        return self.ask(
            "generate", self.model, prompts=prompts, **{"max_tokens": NEW_TOKENS} | options
        )

    def test_a_batch_gives_what_each_prompt_gives_alone(self) -> None:
        (self.folder / "all").mkdir()
        for name in LANGUAGE_MODELS:
            self.model = write_model(self.folder / "all", name)
            batch = self.generate()
            for rows in batch["tokens"], batch["streamed"], self.generate(in_turn=True)["tokens"]:
                self.assertEqual(rows, self.expected[name]["greedy"], name)

    def test_rows_go_on_after_others_have_stopped(self) -> None:
        stops = [self.greedy[0][2], self.greedy[2][4]]
        ends = [
            next((i + 1 for i, token in enumerate(row) if token in stops), None)
            for row in self.greedy
        ]
        wanted = [row[:end] for row, end in zip(self.greedy, ends, strict=True)]
        self.assertEqual(self.generate(stop_tokens=stops)["tokens"], wanted)

    def test_a_special_token_may_be_a_stop_string(self) -> None:
        first = self.greedy[0][0]
        description = byte_level_tokenizer()
        text = next(text for text, token in description["model"]["vocab"].items() if token == first)
        description["added_tokens"].append({"id": first, "content": text, "special": True})
        edit_json(self.model / "tokenizer.json", **description)
        self.assertEqual(self.generate(PROMPTS[:1], stop=[text])["tokens"], [[first]])

    def test_the_pieces_make_the_text_and_end_before_a_stop_string(self) -> None:
        answer = self.generate(text=True, max_tokens=40)
        for prompt, row, pieces in zip(PROMPTS, answer["tokens"], answer["pieces"], strict=True):
            text = "".join(pieces)
            self.assertEqual(text, self.ask("decode", self.model, tokens=row))
            stop = text[len(text) // 2 :][:4]
            cut = self.generate([prompt], text=True, max_tokens=40, stop=["absent", stop])
            self.assertEqual("".join(cut["pieces"][0]), text[: text.index(stop)])
            self.assertLess(len(cut["tokens"][0]), len(row))

    def test_top_p_keeps_the_likeliest_in_their_proportions(self) -> None:
        draws, temperature = 2000, 0.5
        logits = self.ask("logits", self.model, tokens=[PROMPTS[1]])[-VOCABULARY:]
        weights = Counter({token: math.exp(x / temperature) for token, x in enumerate(logits)})
        kept = Counter(dict(weights.most_common(3)))
        top_p = (kept.total() - min(kept.values()) / 2) / weights.total()
        rows = self.generate(
            [PROMPTS[1]] * draws, max_tokens=1, temperature=temperature, top_p=top_p
        )
        counts = Counter(token for [token] in rows["tokens"])
        self.assertEqual(set(counts), set(kept))
        for token, weight in kept.items():
            self.assertAlmostEqual(counts[token] / draws, weight / kept.total(), delta=0.04)

    def test_more_tokens_need_no_more_plans(self) -> None:
        few, many = (
            self.generate(PROMPTS[:1], max_tokens=count, stop_tokens=[]) for count in (8, 80)
        )
        self.assertEqual(len(many["tokens"][0]), 80)
        self.assertLessEqual(many["plans"], few["plans"])

    def test_a_cache_spares_the_start_that_prompts_share(self) -> None:
        alone = self.generate([TOKENS], max_tokens=2)
        both = self.generate([TOKENS[:68], TOKENS], max_tokens=2, in_turn=True)
        self.assertEqual(both["tokens"][1:], alone["tokens"])
        self.assertLess(both["elements"], 1.4 * alone["elements"])

    def test_each_row_ends_when_its_context_is_full(self) -> None:
        rows = self.generate([[5] * CONTEXT, [5] * (CONTEXT - 4)], stop_tokens=[])["tokens"]
        self.assertEqual([len(row) for row in rows], [1, 5])

    def test_bad_requests(self) -> None:
        for reason, options in (
            ("empty", {"prompts": [[]]}),
            (f"context is {CONTEXT}", {"prompts": [[5] * (CONTEXT + 1)]}),
            ("token 460", {"prompts": [[VOCABULARY]]}),
            ("temperature", {"temperature": -1}),
            ("top_p", {"top_p": 0}),
            ("top_k", {"top_k": -1}),
            ("stop string", {"stop": [""]}),
        ):
            self.assert_error(
                "ValueError", reason, "generate", self.model, **{"prompts": PROMPTS} | options
            )
