// A whole tokenizer: added tokens, a normalizer, a pre-tokenizer, a model of words, and back.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/parts.h"
#include "models/text/trie.h"

namespace lull::models::detail {

class Pipeline {
 public:
  explicit Pipeline(const Json& description);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // Puts a byte that UTF-8 lacks into each special token of valid text. Encode then takes that for
  // text, and drops the byte.
  std::string Escaped(std::string_view text) const;
  static std::string Unescaped(std::string_view text);

  // The text is valid, but for such escapes.
  Tokens Encode(std::string_view text) const;
  // With what the post-processor puts around them.
  Tokens Framed(const Tokens& tokens) const;
  // Throws ValueError for an id that is out of range.
  std::string Decode(std::span<const int64_t> ids, bool with_special) const;

  int64_t size() const { return std::ssize(vocabulary_.tokens); }
  int64_t Find(std::string_view token) const;

 private:
  struct Added {
    int32_t id;
    bool is_whole_word, strips_left, strips_right, is_special;
  };

  void AddToken(const Json& token);
  void AddFrame(const Json& part);
  // Appends the added tokens, and visits the text between them.
  void SplitAtAdded(const Trie& trie, Piece whole, Tokens& tokens, PieceVisitor visit) const;

  Vocabulary vocabulary_;  // Its ids are those of the model alone.
  Normalizer normalize_;
  PreTokenizer split_;
  WordModel tokenize_;
  Decoder decode_;
  // The tries give places in `added_`.
  std::vector<Added> added_;
  Trie raw_, normalized_, special_;
  absl::flat_hash_map<std::string, int32_t> added_ids_;
  std::vector<bool> is_special_;
  Tokens before_, after_;
};

}  // namespace lull::models::detail
