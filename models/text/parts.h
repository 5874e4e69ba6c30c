// The parts of a tokenizer.json. Each function takes one's description, and refuses what it lacks.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "models/files/json.h"

namespace lull::models::detail {

using Tokens = std::vector<int64_t>;

// The parts of a "Sequence", whose list has that key, or else the one part. Null gives none.
std::vector<const Json*> StepsOf(const Json& part, std::string_view key);

using Normalizer = std::function<std::string(std::string_view)>;
Normalizer MakeNormalizer(const Json& part);

struct Piece {
  std::string_view text;
  bool is_first;  // Whether the whole text starts with it.
};
using PieceVisitor = absl::FunctionRef<void(Piece)>;
// Visits no empty piece.
using PreTokenizer = std::function<void(Piece, PieceVisitor)>;
PreTokenizer MakePreTokenizer(const Json& part);

inline constexpr int64_t kMaxTokenId = (1 << 22) - 1;

struct Vocabulary {
  // Refuses an id past kMaxTokenId.
  void Add(const std::string& token, int64_t id);
  // -1 if there is none.
  int32_t Find(std::string_view token) const;
  int32_t Require(std::string_view token) const;

  absl::flat_hash_map<std::string, int32_t> ids;
  std::vector<std::string> tokens;
};

// Appends a word's tokens. It refers to the vocabulary, which these functions fill.
using WordModel = std::function<void(std::string_view word, Tokens&)>;
WordModel MakeBpe(const Json& part, Vocabulary& vocabulary);
WordModel MakeWordPiece(const Json& part, Vocabulary& vocabulary);
WordModel MakeUnigram(const Json& part, Vocabulary& vocabulary);
// From an object of ids.
void AddTokens(const Json& part, Vocabulary& vocabulary);
// Appends a token such as <0x41> for each byte, if the vocabulary has them all.
bool AppendByteTokens(std::string_view bytes, const Vocabulary& vocabulary, Tokens& tokens);

using Decoder = std::function<std::string(std::vector<std::string> tokens)>;
Decoder MakeDecoder(const Json& part);

// When a Metaspace puts its mark before a piece that has none: "always", "first" or "never".
std::string PrependSchemeOf(const Json& part);

// The tokenizer.json that a GGUF file's keys amount to.
Json DescribeGgufVocabulary(const Json& keys);

}  // namespace lull::models::detail
