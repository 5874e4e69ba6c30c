"""Small tokenizers of each kind, and chat templates."""
# ruff: noqa: E501, RUF001 (The texts are in many scripts, and a template's lines cannot be broken.)

import json
import zlib
from pathlib import Path

from tests.examples.small_models import AWKWARD_TEXTS, END_OF_TEXT, byte_level_tokenizer

TEXTS = [
    *AWKWARD_TEXTS,
    "\ufeffΟΔΟΣ İstanbul ǅ ﬁn ＡＢＣ Å ①\r\nПривет, мир! ไทย שלום",
    "<s>two <mask> words<mask>, a word and wordy WORD </s> ",
    "1234567 words" + "o" * 120,
]
MARK = "\u2581"


def _added(vocabulary: dict, content: str, **flags: bool) -> dict:
    """It joins the vocabulary."""
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    number = vocabulary.setdefault(content, len(vocabulary))
    return {"id": number, "content": content, "special": True} | off | flags


def _part(kind: str, **settings: object) -> dict:
    return {"type": kind, **settings}


def _opening(token: str, number: int) -> dict:
    pieces = [
        {"SpecialToken": {"id": token, "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    special = {token: {"id": token, "ids": [number], "tokens": [token]}}
    return _part("TemplateProcessing", single=pieces, pair=pieces, special_tokens=special)


def _pieces() -> list[str]:
    """Runs of characters from some of the texts, so that the others have unknown ones."""
    text = MARK.join(TEXTS[:4] + TEXTS[-1:]).replace(" ", MARK)
    runs = (text[at : at + size] for size in (1, 2, 3) for at in range(len(text) - size + 1))
    return [run for run in dict.fromkeys(runs) if len(run) == 1 or zlib.crc32(run.encode()) % 4]


def _byte_level(*splits: dict, **parts: object) -> dict:
    last = _part("ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=False)
    return (
        byte_level_tokenizer()
        | {"pre_tokenizer": _part("Sequence", pretokenizers=[*splits, last])}
        | parts
    )


def _llama3() -> dict:
    words = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    regex = words + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    whole = _byte_level(_part("Split", pattern={"Regex": regex}, behavior="Isolated", invert=False))
    whole["model"]["ignore_merges"] = True
    return whole | {"post_processor": _opening(END_OF_TEXT, whole["model"]["vocab"][END_OF_TEXT])}


def _roberta() -> dict:
    whole = byte_level_tokenizer()
    vocabulary = whole["model"]["vocab"]
    whole["added_tokens"] += [
        _added(vocabulary, "<s>"),
        _added(vocabulary, "</s>", rstrip=True),
        _added(vocabulary, "<mask>", lstrip=True),
        _added(vocabulary, "word", single_word=True, special=False),
    ]
    ends = {"cls": ["<s>", vocabulary["<s>"]], "sep": ["</s>", vocabulary["</s>"]]}
    return whole | {
        "pre_tokenizer": whole["pre_tokenizer"] | {"add_prefix_space": True},
        "post_processor": _part(
            "RobertaProcessing", **ends, trim_offsets=True, add_prefix_space=True
        ),
    }


def _byte_fallback(**parts: object) -> dict:
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *_pieces()]
    ids = {token: number for number, token in enumerate(tokens)}
    cuts = ([token[:at], token[at:]] for token in _pieces() for at in range(1, len(token)))
    merges = [cut for cut in cuts if cut[0] in ids and cut[1] in ids]
    decoders = [
        _part("Replace", pattern={"String": MARK}, content=" "),
        _part("ByteFallback"),
        _part("Fuse"),
        _part("Strip", content=" ", start=1, stop=0),
    ]
    return {
        "added_tokens": [_added(ids, token) for token in tokens[:3]],
        "post_processor": _opening("<s>", 1),
        "decoder": _part("Sequence", decoders=decoders),
        "model": _part(
            "BPE", vocab=ids, merges=merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True
        ),
    } | parts


def _word_piece(*, lowercase: bool) -> dict:
    tokens = ["[UNK]", "<s>", "</s>", *(start + run for run in _pieces() for start in ("", "##"))]
    ids = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    return {
        "added_tokens": [_added(ids, token) for token in tokens[:3]]
        + [_added(ids, "wordy", normalized=True)],
        "normalizer": _part(
            "BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=lowercase
        ),
        "pre_tokenizer": _part("BertPreTokenizer"),
        "post_processor": _part("BertProcessing", cls=["<s>", 1], sep=["</s>", 2]),
        "decoder": _part("WordPiece", prefix="##", cleanup=True),
        "model": _part(
            "WordPiece",
            vocab=ids,
            unk_token="[UNK]",
            continuing_subword_prefix="##",
            max_input_chars_per_word=100,
        ),
    }


def _unigram(*normalizers: str) -> dict:
    scored = [[run, -1 - zlib.crc32(run.encode()) % 997 / 256] for run in ["<unk>", *_pieces()]]
    spaces = _part("Metaspace", replacement=MARK, prepend_scheme="always", split=True)
    return {
        "added_tokens": [_added({}, "<unk>")],
        "normalizer": _part("Sequence", normalizers=[_part(kind) for kind in normalizers]),
        "pre_tokenizer": _part("Sequence", pretokenizers=[_part("WhitespaceSplit"), spaces]),
        "decoder": spaces,
        "model": _part("Unigram", vocab=scored, unk_id=0),
    }


def tokenizers() -> dict[str, dict]:
    marks = [
        _part("Prepend", prepend=MARK),
        _part("Replace", pattern={"String": " "}, content=MARK),
    ]
    return {
        "gpt2": byte_level_tokenizer(),
        "llama3": _llama3(),
        "roberta": _roberta(),
        "digits": _byte_level(
            _part("Digits", individual_digits=True),
            _part("Punctuation", behavior="MergedWithNext"),
            normalizer=_part("NFC"),
        ),
        "llama2": _byte_fallback(normalizer=_part("Sequence", normalizers=marks)),
        "mistral": _byte_fallback(
            pre_tokenizer=_part("Metaspace", replacement=MARK, prepend_scheme="first", split=False)
        ),
        "uncased": _word_piece(lowercase=True),
        "cased": _word_piece(lowercase=False),
        "unigram": _unigram("NFKC"),
        "folded": _unigram("NFKD", "StripAccents", "Lowercase"),
    }


def write_tokenizer(folder: Path, description: dict, template: str = "") -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(description))
    config = {
        "chat_template": template,
        "bos_token": {"content": END_OF_TEXT, "__type": "AddedToken"},
        "eos_token": END_OF_TEXT,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def digests(answers: list) -> list[int]:
    """Of each text's tokens, and of what they decode to without and with the special ones."""
    return [zlib.crc32(json.dumps(answer).encode()) % 100_000 for answer in answers]


MESSAGES = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "Why {{ 1 + 1 }}, café?\r\n"},
    {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nTwo."},
    {"role": "user", "content": 'Say "more".'},
]
# Between them, they have the constructs that the families' own templates use.
TEMPLATES = [
    """{{ bos_token }}{% for m in messages %}
  {% if loop.first and m['role'] != 'system' %}none{% elif loop.last %}last {% else %}{{ loop.index0 }}{% endif %}
  {{- '[' + m.role + ']\\n' ~ m.content | trim + eos_token -}}  {# A comment. #}
{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}
""",
    """{%- if not day is defined %}{% set day = "Monday" %}{% endif %}
{%- if messages[0].role == 'system' %}{% set lead = messages[0].content %}{% set messages = messages[1:] %}{% endif %}
{{- day }}:{{ lead if lead is string else '' }}{{ tools is none }}
{%- for m in messages if 'calls' not in m %}
  {%- if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('out of turn') }}{% endif %}
  {{- m | tojson }}{{ m.content | length }}{{ [1, {'a': none}] | tojson(indent=2) }}
{%- endfor %}""",
    """{%- set seen = namespace(open=true, last=messages | length - 1) %}
{%- for m in messages[::-1] %}
  {%- if seen.open and m.role in ['assistant', 'tool'] and not m.content.startswith('<tool>') %}
    {%- set seen.open = false %}{% set seen.last = seen.last - loop.index0 %}
    {{- m.content.split('</think>')[0].rstrip('\\n').split('<think>')[-1].lstrip('\\n') }}
  {%- endif %}
{%- endfor %}{{ seen.last }}
{{- messages | selectattr('role', 'equalto', 'user') | list | length }}
{%- for key, value in messages[0].items() %} {{ key }}={{ value }}{% endfor %}
{%- if thinks is defined and thinks is false %}quiet{% endif %}""",
]
