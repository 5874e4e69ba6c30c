"""Tests GGUF, against what the gguf package and the same models' own folders gave."""

from tests.models import gguf_files
from tests.models.gguf_files import (
    SHAPE,
    TYPES,
    vocabulary_keys,
    write_each_type,
    write_gguf,
    write_llama,
)
from tests.models.networks import TOKENS, VOCABULARY, write_model
from tests.models.recorded import RecordedTest
from tests.models.texts import TEXTS, digests, tokenizers


class GgufTest(RecordedTest):
    def setUp(self) -> None:
        super().setUp()
        self.file = self.folder / "a.gguf"

    def test_each_type_has_its_exact_values(self) -> None:
        answer = self.ask("load", write_each_type(self.file))
        self.assertEqual(
            answer["metadata"], {"text": "café", "number": "7", "list": "[true,false]"}
        )
        for name, (*_, bits) in TYPES.items():
            tensor = answer["tensors"][name]
            self.assertEqual((tuple(tensor["shape"]), tensor["bits"]), (SHAPE, bits), name)
            self.assertEqual(gguf_files.digest(tensor["values"]), self.expected["gguf"][name], name)

    def test_a_model(self) -> None:
        for logits in self.probe_logits(write_llama(self.file), TOKENS):
            self.assert_summary(logits, self.expected["smollm2"]["logits"])

    def test_adapters_are_the_same_as_for_the_folder(self) -> None:
        ours, theirs = (
            self.ask(
                "adapt", model, tokens=[TOKENS[:20]], layers=["q_proj", "k_proj"], dtype="f64"
            )["adapters"]
            for model in (write_llama(self.file), write_model(self.folder, "smollm2"))
        )
        self.assertEqual(len(theirs), 8)
        for name, values in theirs.items():
            self.assert_close(ours[name], values, 1e-5)

    def test_the_end_of_a_turn_is_known_by_its_text(self) -> None:
        [free] = self.ask("generate", write_llama(self.file), prompts=[[5, 6]], max_tokens=4)[
            "tokens"
        ]
        tokens = ["<|eot_id|>" if i == free[0] else str(i) for i in range(VOCABULARY)]
        write_llama(
            self.file,
            **{"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": [3] * VOCABULARY},
        )
        self.assertEqual(self.ask("generate", self.file, prompts=[[5, 6]])["tokens"], [free[:1]])

    def test_vocabularies(self) -> None:
        for name, pre in ("gpt2", "gpt-2"), ("llama3", "llama-bpe"), ("llama2", None):
            write_gguf(self.file, vocabulary_keys(tokenizers()[name], pre), {})
            self.assertEqual(
                digests(self.ask("tokenize", self.file, texts=TEXTS)),
                self.expected[f"{name} tokens"],
                name,
            )

    def test_what_is_unknown_is_named(self) -> None:
        for reason, key, value in (
            ("mamba", "general.architecture", "mamba"),
            ("expert_count", "llama.expert_count", 8),
        ):
            self.assert_error("FileError", reason, "logits", write_llama(self.file, **{key: value}))
        write_gguf(
            self.file,
            vocabulary_keys(tokenizers()["gpt2"], "novel"),
            {"w": ((256,), 16, bytes(66))},
        )
        self.assert_error("FileError", "novel", "tokenize", self.file)
        self.assert_error("FileError", "IQ2_XXS", "load", self.file)

    def test_a_file_that_is_cut_off_anywhere_is_an_error(self) -> None:
        whole = write_gguf(self.file, {"k": ["v"]}, {"w": ((16, 32), 8, bytes(544))}).read_bytes()
        paths = [self.folder / f"{size}.gguf" for size in range(len(whole))]
        for size, path in enumerate(paths):
            path.write_bytes(whole[:size])
        answers = self.ask_all([{"call": "load", "name": path} for path in paths])
        self.assertEqual({answer.get("error") for answer in answers}, {"FileError"})
