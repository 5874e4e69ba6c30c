// The readers of tokenizers, chat templates and models' settings on damaged input.
#include <string>

#include "lull/models.h"
#include "tests/testing/fuzzing.h"

namespace lull::test {
namespace {

constexpr char kSmallest[] = R"({"model":{"type":"BPE","vocab":{"a":0},"merges":[]}})";

Strings JsonWords() {
  return {"[", "]", "{", "}", ",", "\"", "null", "true", "\"\"", "[]", "{}", "0.5", "1", "4"};
}

void UseTokenizer(const std::string& path) {
  const models::Tokenizer tokenizer(path);
  std::vector<int64_t> tokens = tokenizer.encode(" ab<s>b  Aé,12 \xff\u65e5ab\r\n");
  tokens.insert(tokens.end(), {0, 1, 2, 3});
  tokenizer.decode_with_special(tokens);
}

TEST_F(Fuzzing, Tokenizers) {
  Strings words = JsonWords();
  words.insert(words.end(), {"*", "+", "(", "|", "\\\\", "NFKD", "Removed", "Contiguous"});
  Fuzz(
      {R"({"added_tokens":[{"id":3,"content":"<s>","special":true,"lstrip":true}],)"
       R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Split","pattern":)"
       R"({"Regex":"\\p{L}+|\\s"},"behavior":"Isolated"},{"type":"ByteLevel"}]},)"
       R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},)"
       R"({"Sequence":{"id":"A"}}],"special_tokens":{"s":{"ids":[3]}}},"decoder":)"
       R"({"type":"ByteLevel"},"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":["a b"]}})",
       R"({"normalizer":{"type":"BertNormalizer"},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
       R"("decoder":{"type":"WordPiece","prefix":"##"},"model":{"type":"WordPiece",)"
       R"("unk_token":"?","vocab":{"?":0,"a":1,"##b":2,"1":3}}})",
       R"({"normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"Replace",)"
       R"("pattern":{"String":"b"},"content":"bb"}]},"pre_tokenizer":{"type":"Metaspace",)"
       R"("replacement":"_"},"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},)"
       R"({"type":"Strip","content":"a","start":1,"stop":1}]},"model":{"type":"Unigram",)"
       R"("unk_id":0,"vocab":[["?",0],["_a",-1],["b",-2],["<0xC3>",-3]]}})",
       R"({"normalizer":{"type":"Precompiled","precompiled_charsmap":"CAAAAAAEAABhBQAAYgA="},)"
       R"("model":{"type":"BPE","vocab":{"a":0,"b":1,"c":2,"d":3},"merges":[]}})"},
      words, [&](const std::string& text) { UseTokenizer(File(text, "tokenizer.json")); });
}

TEST_F(Fuzzing, GgufVocabularies) {
  const auto text = [](const std::string& word) { return Bytes<uint64_t>({word.size()}) + word; };
  const auto key = [&](const std::string& name, std::initializer_list<uint32_t> head) {
    return text("tokenizer.ggml." + name) + Bytes(head);
  };
  const std::string rest = key("tokens", {9, 8, 4, 0}) + text("<s>") + text("a") + text("b") +
                           text("ab") + key("token_type", {9, 5, 4, 0, 3, 1, 1, 1}) +
                           key("scores", {9, 6, 4, 0, 0, 0, 0, 0}) + key("merges", {9, 8, 1, 0}) +
                           text("a b") + key("bos_token_id", {4, 0}) + key("pre", {8}) +
                           text("qwen2");
  const std::string head = "GGUF" + Bytes<uint32_t>({3, 0, 0, 7, 0}) + key("model", {8});
  Fuzz({head + text("gpt2") + rest, head + text("llama") + rest},
       {"\x01", "\x02", "\x04", "\x06", "\x08", "\x09", "[", "1"},
       [&](const std::string& bytes) { UseTokenizer(File(bytes)); });
}

TEST_F(Fuzzing, ChatTemplates) {
  File(kSmallest, "tokenizer.json");
  Fuzz({"{% for m in messages[::-1] if m.role != 'x' %}{{ loop.index0 % 2 ~ m['content'] | trim "
        "}}{% endfor %}",
        "{%- set n = namespace(a=[1, 2]) %}{% set n.a = n.a + [3] %}{{ n.a[1:] | tojson(indent=2) "
        "}}",
        "{% if x is defined %}{% elif 1 < 2 and 'a' in 'ab' %}{{ 'a,b'.split(',')[-1] * 3 }}{% "
        "endif %}",
        "{% for i in range(4) %}{{ {'k': i // 2}.items() | list | length if i else -i }}{# c #}{% "
        "endfor %}"},
       {"{{",   "}}",    "{%",      "%}",     "(",        ")",    "[",        "]",
        "|",    "*",     "-",       ":",      "'",        "n",    "messages", " not ",
        "none", "|join", "|string", "|first", ".strip()", "99999"},
       [&](const std::string& text) {
         File(text, "chat_template.jinja");
         models::Tokenizer(PathOf("")).encode_chat({{"user", " Hi "}, {"assistant", "a"}});
       });
}

TEST_F(Fuzzing, Configs) {
  const std::string llama =
      R"({"model_type":"llama","hidden_size":4,"intermediate_size":2,"num_attention_heads":2,)"
      R"("num_hidden_layers":1,"vocab_size":3,"max_position_embeddings":8,"eos_token_id":[2],)"
      R"("rope_scaling":{"rope_type":"yarn","factor":2}})";
  const std::string gpt2 =
      R"({"model_type":"gpt2","n_embd":4,"n_head":2,"n_layer":1,"vocab_size":3,"n_positions":8})";
  for (const std::string& seed : {llama, gpt2}) {
    models::LanguageModel::from_config(seed).save(PathOf(""));
    Fuzz({seed}, JsonWords(), [&](const std::string& text) {
      File(text, "config.json");
      models::LanguageModel(PathOf("")).generate(std::vector<int64_t>{1, 0}, {.max_tokens = 2});
    });
  }
}

}  // namespace
}  // namespace lull::test
