#include <algorithm>
#include <array>
#include <span>

#include "models/text/parts.h"
#include "models/text/pattern.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

// What becomes of the matches.
enum class Behavior : uint8_t {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous
};

Behavior BehaviorOf(const Json& part) {
  constexpr std::array<std::string_view, 5> kNames = {"Removed", "Isolated", "MergedWithPrevious",
                                                      "MergedWithNext", "Contiguous"};
  const auto name = Get<std::string>(part, "behavior", "Isolated");
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) Refuse("the behavior ", Shown(name), " is not supported");
  return static_cast<Behavior>(found - kNames.begin());
}

bool Joins(Behavior behavior, bool was_match, bool is_match) {
  return (behavior == Behavior::kContiguous && was_match == is_match) ||
         (behavior == Behavior::kMergedWithPrevious && is_match && !was_match) ||
         (behavior == Behavior::kMergedWithNext && was_match && !is_match);
}

PreTokenizer Splitting(Pattern pattern, Behavior behavior, bool inverts = false) {
  return [=, pattern = std::move(pattern)](Piece whole, PieceVisitor visit) {
    size_t start = 0, done = 0;
    bool was_match = false;
    const auto end_piece = [&] {
      if (done > start && !(was_match && behavior == Behavior::kRemoved))
        visit({whole.text.substr(start, done - start), whole.is_first && start == 0});
      start = done;
    };
    const auto take = [&](size_t end, bool is_match) {
      if (!Joins(behavior, was_match, is_match)) end_piece();
      done = end;
      was_match = is_match;
    };
    pattern(whole.text, [&](size_t begin, size_t end) {
      if (begin > done) take(begin, inverts);
      take(end, !inverts);
    });
    if (done < whole.text.size()) take(whole.text.size(), inverts);
    end_piece();
  };
}

PreTokenizer Rewriting(const auto& rewrite) {
  return [rewrite](Piece piece, PieceVisitor visit) {
    const std::string text = rewrite(piece);
    if (!text.empty()) visit({text, piece.is_first});
  };
}

void AddByteLevelSteps(const Json& part, std::vector<PreTokenizer>& steps) {
  if (Get(part, "add_prefix_space", true))
    steps.push_back(Rewriting(
        [](Piece x) { return absl::StrCat(x.text.starts_with(' ') ? "" : " ", x.text); }));
  if (Get(part, "use_regex", true)) {
    steps.push_back(Splitting(
        RegexPattern(
            R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"),
        Behavior::kIsolated));
  }
  steps.push_back(Rewriting([](Piece piece) {
    std::string text;
    AppendAsCharacters(piece.text, text);
    return text;
  }));
}

Character OneCharacterOf(const std::string& text, const char* key) {
  if (text.empty() || FirstCharacter(text).bytes != text)
    Refuse(key, " must be one character, but is ", Shown(text));
  return FirstCharacter(text);
}

PreTokenizer SplittingAt(int32_t code, Behavior behavior) {
  return Splitting(CharacterPattern([code](int32_t other) { return other == code; }), behavior);
}

void AddMetaspaceSteps(const Json& part, std::vector<PreTokenizer>& steps) {
  const auto mark = Get<std::string>(part, "replacement");
  const int32_t code = OneCharacterOf(mark, "replacement").code;
  const std::string scheme = PrependSchemeOf(part);
  steps.push_back(
      Rewriting([mark, always = scheme == "always", first = scheme == "first"](Piece piece) {
        const bool has_one = piece.text.starts_with(' ') || piece.text.starts_with(mark);
        std::string text = !has_one && (always || (first && piece.is_first)) ? mark : "";
        for (const char byte : piece.text) byte == ' ' ? void(text += mark) : text.push_back(byte);
        return text;
      }));
  if (Get(part, "split", true)) steps.push_back(SplittingAt(code, Behavior::kMergedWithNext));
}

void AddPreTokenizerSteps(const Json& part, std::vector<PreTokenizer>& steps) {
  const auto type = Get<std::string>(part, "type");
  if (type == "ByteLevel") return AddByteLevelSteps(part, steps);
  if (type == "Metaspace") return AddMetaspaceSteps(part, steps);
  if (type == "Split")
    return steps.push_back(
        Splitting(PatternOf(part), BehaviorOf(part), Get(part, "invert", false)));
  if (type == "Punctuation")
    return steps.push_back(Splitting(CharacterPattern(IsPunctuation), BehaviorOf(part)));
  if (type == "CharDelimiterSplit")
    return steps.push_back(SplittingAt(
        OneCharacterOf(Get<std::string>(part, "delimiter"), "delimiter").code, Behavior::kRemoved));
  if (type == "Digits") {
    const bool are_apart = Get(part, "individual_digits", false);
    return steps.push_back(Splitting(CharacterPattern(IsNumeric),
                                     are_apart ? Behavior::kIsolated : Behavior::kContiguous));
  }
  if (type != "Whitespace" && type != "WhitespaceSplit" && type != "BertPreTokenizer")
    Refuse("the pre-tokenizer ", Shown(type), " is not supported");
  steps.push_back(Splitting(CharacterPattern(IsSpace), Behavior::kRemoved));
  if (type == "BertPreTokenizer")
    steps.push_back(Splitting(CharacterPattern(IsPunctuation), Behavior::kIsolated));
  if (type == "Whitespace")
    steps.push_back(Splitting(RegexPattern(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}]+)"),
                              Behavior::kIsolated));
}

}  // namespace

PreTokenizer MakePreTokenizer(const Json& part) {
  std::vector<PreTokenizer> steps;
  for (const Json* step : StepsOf(part, "pretokenizers")) AddPreTokenizerSteps(*step, steps);
  return [steps = std::move(steps)](Piece whole, PieceVisitor visit) {
    std::vector<size_t> totals(steps.size() + 1);
    const auto run = [&](const auto& self, size_t step, Piece piece) -> void {
      CheckGrowth(whole.text.size(), totals[step] += piece.text.size());
      if (step == steps.size()) return visit(piece);
      steps[step](piece, [&](Piece inner) { self(self, step + 1, inner); });
    };
    if (!whole.text.empty()) run(run, 0, whole);
  };
}

}  // namespace lull::models::detail
