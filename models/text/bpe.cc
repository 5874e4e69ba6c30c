// Byte-pair encoding: a word starts as its characters, and the neighbours of the best rank merge
// until none can.
#include <algorithm>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_split.h"
#include "models/text/parts.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

class Bpe {
 public:
  Bpe(const Json& part, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(Get<std::string>(part, "continuing_subword_prefix", "")),
        suffix_(Get<std::string>(part, "end_of_word_suffix", "")),
        unknown_(Field(part, "unk_token").is_null()
                     ? -1
                     : vocabulary.Find(Get<std::string>(part, "unk_token"))),
        lacks_unknown_(!Field(part, "unk_token").is_null() && unknown_ < 0),
        fuses_unknown_(Get(part, "fuse_unk", false)),
        falls_back_(Get(part, "byte_fallback", false)),
        takes_whole_words_(Get(part, "ignore_merges", false)) {
    RequireIfPresent(part, "dropout", 0);
    const Json& merges = Field(part, "merges", Json::value_t::array);
    merges_.reserve(merges.size());
    for (int32_t rank = 0; const Json& merge : merges) {
      const auto text = [](const Json& x) -> std::string_view {
        return x.get_ref<const std::string&>();
      };
      const std::pair<std::string_view, std::string_view> halves =
          merge.is_string() ? absl::StrSplit(text(merge), absl::MaxSplits(' ', 1))
                            : std::pair(text(merge.at(0)), text(merge.at(1)));
      const auto [left, right] = halves;
      if (left.empty() || right.empty())
        Refuse("the merge ", Shown(merge), " is not of two tokens");
      merges_[std::pair(vocabulary.Require(left), vocabulary.Require(right))] = {
          rank++, vocabulary.Require(
                      absl::StrCat(left, right.substr(std::min(prefix_.size(), right.size()))))};
    }
  }

  void Tokenize(std::string_view word, Tokens& tokens) const {
    if (const int32_t whole = takes_whole_words_ ? vocabulary_.Find(word) : -1; whole >= 0)
      return tokens.push_back(whole);
    const size_t first = tokens.size();
    AppendCharacters(word, tokens);
    if (tokens.size() - first > 1) MergeFrom(first, tokens);
  }

 private:
  struct Merge {
    int32_t rank, id;
  };
  struct Candidate {
    int32_t rank, id;
    int64_t place;
    bool operator>(const Candidate& other) const {
      return std::tie(rank, place) > std::tie(other.rank, other.place);
    }
  };

  void AppendCharacters(std::string_view word, Tokens& tokens) const {
    bool was_unknown = false;
    std::string marked;
    ForEachCharacter(word, [&](Character c) {
      std::string_view token = c.bytes;
      if (!prefix_.empty() || !suffix_.empty()) {
        token = marked = absl::StrCat(token.data() != word.data() ? prefix_ : "", token,
                                      token.end() == word.end() ? suffix_ : "");
      }
      const int32_t id = vocabulary_.Find(token);
      if (id >= 0) tokens.push_back(id);
      const bool is_unknown =
          id < 0 && !(falls_back_ && AppendByteTokens(token, vocabulary_, tokens));
      if (is_unknown && lacks_unknown_)
        Fail<ValueError>("the vocabulary has neither ", Shown(token), " nor its unk_token");
      if (is_unknown && unknown_ >= 0 && !(was_unknown && fuses_unknown_))
        tokens.push_back(unknown_);
      was_unknown = is_unknown;
    });
  }

  const Merge* MergeOf(int64_t left, int64_t right) const {
    const auto found = merges_.find(std::pair<int32_t, int32_t>(left, right));
    return found != merges_.end() ? &found->second : nullptr;
  }

  // A token that has merged into the one before it becomes -1.
  void MergeFrom(size_t first, Tokens& tokens) const {
    int64_t* const ids = &tokens[first];
    const auto count = static_cast<int64_t>(tokens.size() - first);
    struct Links {
      int64_t before, after;
    };
    absl::InlinedVector<Links, 32> links;
    absl::InlinedVector<Candidate, 32> heap;
    const auto merge_at = [&](int64_t at) {
      return at >= 0 && links[at].after < count ? MergeOf(ids[at], ids[links[at].after]) : nullptr;
    };
    const auto offer = [&](int64_t at) {
      const Merge* merge = merge_at(at);
      if (merge == nullptr) return;
      heap.push_back({merge->rank, merge->id, at});
      std::push_heap(heap.begin(), heap.end(), std::greater());
    };
    for (int64_t at = 0; at < count; ++at) links.push_back({at - 1, at + 1});
    for (int64_t at = 0; at < count; ++at) offer(at);
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end(), std::greater());
      const auto [rank, id, at] = heap.back();
      heap.pop_back();
      if (const Merge* now = merge_at(at); now == nullptr || now->id != id) continue;
      const int64_t gone = links[at].after;
      ids[at] = id;
      ids[gone] = -1;
      if ((links[at].after = links[gone].after) < count) links[links[at].after].before = at;
      offer(links[at].before);
      offer(at);
    }
    tokens.erase(std::remove(tokens.begin() + static_cast<ptrdiff_t>(first), tokens.end(), -1),
                 tokens.end());
  }

  const Vocabulary& vocabulary_;
  std::string prefix_, suffix_;
  int32_t unknown_;
  bool lacks_unknown_, fuses_unknown_, falls_back_, takes_whole_words_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
};

}  // namespace

WordModel MakeBpe(const Json& part, Vocabulary& vocabulary) {
  AddTokens(part, vocabulary);
  return std::bind_front(&Bpe::Tokenize, std::make_shared<const Bpe>(part, vocabulary));
}

}  // namespace lull::models::detail
