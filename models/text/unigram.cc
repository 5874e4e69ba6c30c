// Unigram cuts a word into the tokens whose scores add up to the most.
#include <algorithm>
#include <limits>
#include <memory>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "models/text/parts.h"
#include "models/text/trie.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

class Unigram {
 public:
  Unigram(const Json& part, Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(Get<int64_t>(part, "unk_id", -1)),
        falls_back_(Get(part, "byte_fallback", false)) {
    constexpr double kUnknownPenalty = 10;
    for (const Json& entry : Field(part, "vocab", Json::value_t::array)) {
      const auto& token = entry.at(0).get_ref<const std::string&>();
      vocabulary.Add(token, std::ssize(scores_));
      trie_.Add(token, static_cast<int32_t>(scores_.size()));
      unknown_score_ = std::min(unknown_score_,
                                scores_.emplace_back(entry.at(1).get<double>()) - kUnknownPenalty);
    }
    if (unknown_ < -1 || unknown_ >= std::ssize(scores_))
      Refuse("unk_id is ", unknown_, ", which is no token");
  }

  void Tokenize(std::string_view word, Tokens& tokens) const {
    // The best way to each byte, and its last token.
    struct Way {
      double score = 0;
      size_t start = std::string_view::npos;
      int64_t id = -1;
    };
    absl::FixedArray<Way, 32> ways(word.size() + 1);
    ForEachCharacter(word, [&](Character c) {
      const size_t start = c.bytes.data() - word.data();
      const auto offer = [&](size_t length, int64_t id, double score) {
        Way& way = ways[start + length];
        score += ways[start].score;
        if (way.start == std::string_view::npos || score > way.score) way = {score, start, id};
      };
      bool is_known = false;
      trie_.ForEachPrefix(word.substr(start), [&](size_t length, int32_t id) {
        offer(length, id, scores_[id]);
        is_known |= length == c.bytes.size();
      });
      if (!is_known) offer(c.bytes.size(), unknown_, unknown_score_);
    });
    // Unknown neighbours are one piece.
    absl::InlinedVector<std::pair<std::string_view, int64_t>, 16> pieces;
    for (size_t end = word.size(), start = 0; end > 0; end = start) {
      start = ways[end].start;
      while (ways[end].id == unknown_ && start > 0 && ways[start].id == unknown_)
        start = ways[start].start;
      pieces.emplace_back(word.substr(start, end - start), ways[end].id);
    }
    for (; !pieces.empty(); pieces.pop_back()) {
      const auto [text, id] = pieces.back();
      if (id == unknown_ && falls_back_ && vocabulary_.Find(text) < 0 &&
          AppendByteTokens(text, vocabulary_, tokens))
        continue;
      if (id < 0) Fail<ValueError>("the vocabulary has neither ", Shown(text), " nor an unk_id");
      tokens.push_back(id);
    }
  }

 private:
  const Vocabulary& vocabulary_;
  int64_t unknown_;
  bool falls_back_;
  Trie trie_;
  std::vector<double> scores_;
  double unknown_score_ = std::numeric_limits<double>::infinity();
};

}  // namespace

WordModel MakeUnigram(const Json& part, Vocabulary& vocabulary) {
  return std::bind_front(&Unigram::Tokenize, std::make_shared<const Unigram>(part, vocabulary));
}

}  // namespace lull::models::detail
