"""Compares with transformers and tokenizers on real models, which it downloads."""

import random
import unicodedata
from pathlib import Path

import numpy as np
import torch
import transformers

from tests.examples.programs import ProgramTest
from tests.models import references
from tests.models.texts import MESSAGES, TEXTS

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class PretrainedTest(ProgramTest):
    def test_tokenizers(self) -> None:
        draws = random.Random(0)
        # Libraries differ in how recent their Unicode is.
        old = unicodedata.ucd_3_2_0.category
        known = [
            c
            for c in map(chr, range(0x10000))
            if old(c) == unicodedata.category(c) not in ("Cn", "Cs")
        ]
        pieces = [*"".join(TEXTS), *" \n'" * 30, "'s", "[SEP]", "</s>", "<|im_end|>"]
        texts = TEXTS + ["".join(draws.choices(source, k=200)) for source in [pieces, known] * 100]
        for name in CHAT, ENCODER, "google-t5/t5-small", "FacebookAI/xlm-roberta-base":
            folder = Path(self.ask("find", name, file="tokenizer.json")).parent
            ours, theirs = (
                self.ask("tokenize", name, texts=texts),
                references.tokenize(folder, texts),
            )
            for text, own, other in zip(texts, ours, theirs, strict=True):
                self.assertTrue(own == other, f"{name}: {text!a}")

    @torch.no_grad()
    def test_a_chat(self) -> None:
        tokens = self.ask("chat", CHAT, messages=MESSAGES)["tokens"]
        tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
        self.assertEqual(
            tokens, tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
        )
        logits = self.ask("logits", CHAT, tokens=[tokens[:12]], dtype="f32")
        model = references.load(transformers.AutoModelForCausalLM, CHAT)
        np.testing.assert_allclose(
            logits, model(torch.tensor([tokens[:12]])).logits.flatten(), atol=1e-3
        )
        answer = self.ask("generate", CHAT, prompts=[tokens], max_tokens=24, dtype="f32")
        self.assertEqual(answer["tokens"], [references.greedy(model, tokens, 24)])

    @torch.no_grad()
    def test_sentence_embeddings(self) -> None:
        ours = self.ask("embed", ENCODER, texts=TEXTS)
        batch = transformers.AutoTokenizer.from_pretrained(ENCODER)(
            TEXTS, padding=True, return_tensors="pt"
        )
        states = references.load(transformers.AutoModel, ENCODER)(**batch).last_hidden_state
        theirs = torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))
        np.testing.assert_allclose(ours, theirs.flatten(), atol=1e-5)
