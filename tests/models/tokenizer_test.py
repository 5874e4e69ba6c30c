"""Tests made-up tokenizers and chat templates, against what tokenizers and transformers gave."""

from tests.examples.small_models import END_OF_TEXT, byte_level_tokenizer
from tests.models.recorded import RecordedTest
from tests.models.texts import MESSAGES, TEMPLATES, TEXTS, digests, tokenizers, write_tokenizer


class TokenizerTest(RecordedTest):
    def test_each_kind(self) -> None:
        for name, description in tokenizers().items():
            answers = self.ask("tokenize", write_tokenizer(self.folder, description), texts=TEXTS)
            for text, answer, ours, theirs in zip(
                TEXTS, answers, digests(answers), self.expected[f"{name} tokens"], strict=True
            ):
                with self.subTest(name, text=text):
                    self.assertEqual(ours, theirs, answer)

    def test_broken_utf8_is_replaced_as_python_replaces_it(self) -> None:
        folder = write_tokenizer(self.folder, byte_level_tokenizer())
        for text in (
            b"a\xf1\x80\x80\xe1\x80\xc2b\x80c\x80\xbfd",
            b"\xc1\xbf\xe0\x9f\xbf\xed\xa0\x80",
            b"\xf4\x90\x80\x80\xe2\x82",
        ):
            clean = text.decode(errors="replace")
            broken, replaced = self.ask("tokenize", folder, texts=[list(text), clean])
            self.assertEqual(broken, replaced)
            self.assertEqual(self.ask("decode", folder, tokens=list(text)), clean)

    def test_a_long_word_is_no_harder(self) -> None:
        text = "ab" * 200_000 + " " * 200_000 + "."
        for name in "gpt2", "llama3", "mistral":
            folder = write_tokenizer(self.folder, tokenizers()[name])
            self.assertTrue(self.ask("tokenize", folder, texts=[text])[0][1] == text, name)

    def test_an_unknown_part_is_named(self) -> None:
        for part in "normalizer", "pre_tokenizer", "post_processor", "decoder", "model":
            folder = write_tokenizer(
                self.folder, byte_level_tokenizer() | {part: {"type": "Novel"}}
            )
            self.assert_error("FileError", "Novel", "tokenize", folder, texts=[])


class ChatTest(RecordedTest):
    def write(self, template: str):
        return write_tokenizer(self.folder, byte_level_tokenizer(), template)

    def test_templates(self) -> None:
        for template, text in zip(TEMPLATES, self.expected["chats"], strict=True):
            answer = self.ask(
                "chat", self.write(template), messages=MESSAGES, variables={"thinks": "false"}
            )
            self.assertEqual(answer["text"], text)
            self.assertEqual([answer["tokens"]], self.probe_tokens(self.folder, [text]))

    def test_a_special_token_in_a_message_stays_text(self) -> None:
        for normalized in False, True:
            description = byte_level_tokenizer()
            description["added_tokens"][0]["normalized"] = normalized
            folder = write_tokenizer(
                self.folder, description, "{{ messages[0].content + eos_token }}"
            )
            answer = self.ask("chat", folder, messages=[{"role": "user", "content": END_OF_TEXT}])
            self.assertEqual(answer["text"], END_OF_TEXT * 2)
            self.assertEqual(self.ask("decode", folder, tokens=answer["tokens"]), END_OF_TEXT)

    def test_a_template_in_another_encoding_is_refused(self) -> None:
        folder = self.write("")
        for encoding in "utf-16", "utf-16-le", "latin-1":
            (folder / "chat_template.jinja").write_text("{{ 'é' }}", encoding=encoding)
            self.assert_error("FileError", "not in UTF-8", "chat", folder, messages=MESSAGES)

    def test_errors(self) -> None:
        for kind, reason, template in (
            ("ValueError", "no chat template", ""),
            ("ValueError", "out of turn", "{{ raise_exception('out of turn') }}"),
            ("ValueError", "too many steps", "{{ ('a' * 999999 ~ 'b') in 'a' * 9999999 }}"),
            ("ValueError", "too many steps", "{{ ('a' * 9999999).strip('b' * 999999 ~ 'a') }}"),
            ("FileError", "macro", "{% macro f() %}{% endmacro %}"),
            ("FileError", "endif", "{% if true %}"),
        ):
            self.assert_error(kind, reason, "chat", self.write(template), messages=MESSAGES)
