#include "examples/text/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <functional>
#include <memory>
#include <queue>
#include <stdexcept>

#include "examples/text/utf8.h"

namespace examples {
namespace {

// GPT-2's own, but for \s: PCRE2's includes U+180E, which Unicode's white space does not.
constexpr char word_pattern[] = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+)"
                                R"(| ?[^\p{White_Space}\p{L}\p{N}]+)"
                                R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

const pcre2_code* compiled_word_pattern() {
  int error = 0;
  size_t offset = 0;
  static const pcre2_code* const pattern =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(word_pattern), PCRE2_ZERO_TERMINATED,
                    PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr);
  return pattern;
}

// The text must be valid UTF-8. The pattern matches at each of its characters.
std::vector<std::string_view> split_words(std::string_view text) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const int status =
        pcre2_match(compiled_word_pattern(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                    0, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status < 0) throw std::runtime_error("PCRE2 failed with error " + std::to_string(status));
    words.push_back(text.substr(0, pcre2_get_ovector_pointer(match.get())[1]));
    text.remove_prefix(words.back().size());
  }
  return words;
}

// Merges the best pair of neighbours, the leftmost first, until none is left. The queue keeps a
// very long word from taking quadratic time.
void encode_word(const Tokenizer& tokenizer, std::string_view word, std::vector<int>& tokens) {
  struct Symbol {
    int token;  // -1 once it has merged into the one before.
    int64_t previous, next;
  };
  const int64_t size = std::ssize(word);
  std::vector<Symbol> symbols(size);
  for (int64_t i = 0; i < size; ++i) {
    symbols[i] = {tokenizer.token_of_byte[static_cast<unsigned char>(word[i])], i - 1, i + 1};
  }
  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || symbols[i].next == size) return nullptr;
    const auto found = tokenizer.merges.find({symbols[i].token, symbols[symbols[i].next].token});
    return found == tokenizer.merges.end() ? nullptr : &found->second;
  };
  using RankAndPlace = std::pair<int, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) queue.emplace(merge->rank, i);
  };

  for (int64_t i = 0; i < size; ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, i] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the two has changed since.
    Symbol &left = symbols[i], &right = symbols[left.next];
    left.token = merge->token;
    left.next = right.next;
    right.token = -1;
    if (left.next < size) symbols[left.next].previous = i;
    offer(left.previous);
    offer(i);
  }
  for (int64_t i = 0; i < size; i = symbols[i].next) tokens.push_back(symbols[i].token);
}

// The longest that the text starts with, or null.
const std::pair<const std::string, int>* leading_added_token(const Tokenizer& tokenizer,
                                                             std::string_view text) {
  const std::pair<const std::string, int>* longest = nullptr;
  // In the map's order, a token comes after its prefixes.
  for (const auto& added : tokenizer.added_tokens) {
    if (text.starts_with(added.first)) longest = &added;
  }
  return longest;
}

}  // namespace

std::vector<int> encode(const Tokenizer& tokenizer, std::string_view text) {
  if (const size_t at = find_invalid_utf8(text); at != std::string_view::npos) {
    throw std::invalid_argument("the text is not UTF-8 at byte " + std::to_string(at));
  }
  std::vector<int> tokens;
  const auto encode_plain = [&](std::string_view plain) {
    for (const std::string_view word : split_words(plain)) encode_word(tokenizer, word, tokens);
  };
  for (size_t at = 0; at < text.size();) {
    if (const auto* added = leading_added_token(tokenizer, text.substr(at))) {
      encode_plain(text.substr(0, at));
      tokens.push_back(added->second);
      text.remove_prefix(at + added->first.size());
      at = 0;
    } else {
      ++at;
    }
  }
  encode_plain(text);
  return tokens;
}

std::string_view token_bytes(const Tokenizer& tokenizer, int token) {
  const auto found = tokenizer.bytes_of_token.find(token);
  return found == tokenizer.bytes_of_token.end() ? std::string_view() : found->second;
}

}  // namespace examples
