// GPT-2's tokenizer: byte-pair encoding within words.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace examples {

struct Merge {
  int rank;  // The lowest goes first.
  int token;
};

struct Tokenizer {
  std::unordered_map<int, std::string> bytes_of_token;
  std::array<int, 256> token_of_byte;
  std::map<std::pair<int, int>, Merge> merges;
  std::map<std::string, int> added_tokens;  // Such as <|endoftext|>. They are never split.
};

// Reads the folder's tokenizer.json. Throws lull::FileError for another kind of tokenizer.
Tokenizer load_tokenizer(const std::filesystem::path& folder);

// Throws std::invalid_argument unless the text is UTF-8.
std::vector<int> encode(const Tokenizer& tokenizer, std::string_view text);

// They need not be whole characters; see take_text. A token outside the vocabulary has none.
std::string_view token_bytes(const Tokenizer& tokenizer, int token);

}  // namespace examples
