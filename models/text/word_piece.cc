// WordPiece takes the longest token that fits, from the left. A word with a part that none fits is
// unknown as a whole.
#include <algorithm>

#include "models/text/parts.h"
#include "models/text/trie.h"
#include "models/text/unicode.h"

namespace lull::models::detail {

WordModel MakeWordPiece(const Json& part, Vocabulary& vocabulary) {
  AddTokens(part, vocabulary);
  const auto prefix = Get<std::string>(part, "continuing_subword_prefix", "##");
  Trie firsts, others;
  for (const auto& [token, id] : vocabulary.ids) {
    firsts.Add(token, id);
    if (token.starts_with(prefix)) others.Add(std::string_view(token).substr(prefix.size()), id);
  }
  return [firsts = std::move(firsts), others = std::move(others),
          unknown = vocabulary.Require(Get<std::string>(part, "unk_token")),
          most = GetSize(part, "max_input_chars_per_word", 100)](std::string_view word,
                                                                 Tokens& tokens) {
    const size_t before = tokens.size();
    const bool is_short = std::ranges::count_if(word, StartsCharacter) <= most;
    for (Trie::Match match; is_short && !word.empty(); word.remove_prefix(match.length)) {
      match = (tokens.size() == before ? firsts : others).Longest(word);
      if (match.length == 0) break;
      tokens.push_back(match.value);
    }
    if (word.empty()) return;
    tokens.resize(before);
    tokens.push_back(unknown);
  };
}

}  // namespace lull::models::detail
