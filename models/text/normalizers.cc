#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "models/text/parts.h"
#include "models/text/pattern.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

// `write` appends what a character becomes.
Normalizer ByCharacters(auto write) {
  return [write](std::string_view text) {
    std::string result;
    result.reserve(text.size());
    ForEachCharacter(text, [&](Character c) { write(c, result); });
    return result;
  };
}

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= 0; });
}

// The library's own sort of the marks takes quadratic time, so it gets them in order.
Normalizer InNormalForm(bool composes, bool is_compatible) {
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (is_compatible ? UTF8PROC_COMPAT : 0));
  return [=](std::string_view text) {
    if (IsAscii(text)) return std::string(text);
    std::vector<int32_t> codes;
    ForEachCharacter(text, [&](Character c) {
      std::array<int32_t, 32> parts;
      int unused = 0;
      const auto count =
          utf8proc_decompose_char(c.code, parts.data(), parts.size(), options, &unused);
      codes.insert(codes.end(), parts.begin(),
                   parts.begin() + std::clamp<ptrdiff_t>(count, 0, parts.size()));
    });
    const auto class_of = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
    for (auto first = codes.begin(); first != codes.end();) {
      const auto last =
          std::find_if(first, codes.end(), [&](int32_t code) { return class_of(code) == 0; });
      if (last - first > 1) std::ranges::stable_sort(first, last, {}, class_of);
      first = last == first ? last + 1 : last;
    }
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
    std::string result;
    for (const int32_t code : codes) AppendCharacter(code, result);
    return result;
  };
}

void WriteLowercase(Character c, std::string& text) {
  if (c.code < 0x80) return text.push_back(absl::ascii_tolower(c.code));
  AppendCharacter(utf8proc_tolower(c.code), text);
  if (c.code == 0x130) AppendCharacter(0x307, text);  // A capital I keeps its dot.
}

Normalizer WithoutMarks(utf8proc_category_t last) {
  return ByCharacters([last](Character c, std::string& text) {
    const utf8proc_category_t category =
        c.code < 0x80 ? UTF8PROC_CATEGORY_LL : utf8proc_category(c.code);
    if (category < UTF8PROC_CATEGORY_MN || category > last) text += c.bytes;
  });
}

bool IsIdeograph(int32_t code) {
  constexpr auto kRanges = std::to_array<std::pair<int32_t, int32_t>>({{0x3400, 0x4dbf},
                                                                       {0x4e00, 0x9fff},
                                                                       {0xf900, 0xfaff},
                                                                       {0x20000, 0x2a6df},
                                                                       {0x2a700, 0x2b81f},
                                                                       {0x2b920, 0x2ceaf},
                                                                       {0x2f800, 0x2fa1f}});
  return code >= kRanges[0].first && std::ranges::any_of(kRanges, [=](auto range) {
           return code >= range.first && code <= range.second;
         });
}

bool IsNoise(int32_t code) {
  if (code < 0x80) return absl::ascii_iscntrl(code) && code != '\t' && code != '\n' && code != '\r';
  return code == 0xfffd || utf8proc_category(code) >= UTF8PROC_CATEGORY_CC;
}

void AddBertSteps(const Json& part, std::vector<Normalizer>& steps) {
  const bool cleans = Get(part, "clean_text", true),
             parts_ideographs = Get(part, "handle_chinese_chars", true);
  const bool lowers = Get(part, "lowercase", true);
  steps.push_back(ByCharacters([=](Character c, std::string& text) {
    if (cleans && IsNoise(c.code)) return;
    if (parts_ideographs && IsIdeograph(c.code)) return absl::StrAppend(&text, " ", c.bytes, " ");
    text += cleans && IsSpace(c.code) ? " " : c.bytes;
  }));
  if (Get(part, "strip_accents", lowers))
    steps.insert(steps.end(), {InNormalForm(false, false), WithoutMarks(UTF8PROC_CATEGORY_MN)});
  if (lowers) steps.push_back(ByCharacters(WriteLowercase));
}

// SentencePiece's table: the size of a double-array trie, that trie, and the texts that it points
// to.
class CharacterMap {
 public:
  explicit CharacterMap(const std::string& base64) {
    uint32_t size = 0;
    if (absl::Base64Unescape(base64, &texts_) && texts_.size() >= 4)
      std::memcpy(&size, texts_.data(), 4);
    if (size < 4 || size > texts_.size() - 4) Refuse("its precompiled_charsmap is damaged");
    units_.resize(size / 4);
    std::memcpy(units_.data(), &texts_[4], 4 * units_.size());
    texts_.erase(0, size + size_t{4});
    if (ToValidUtf8(texts_) != texts_) Refuse("its precompiled_charsmap is damaged");
  }

  // As tokenizers does, it tries each short grapheme whole, and then its characters.
  std::string operator()(std::string_view text) const {
    std::string result;
    const auto write = [&](std::string_view grapheme) {
      if (const auto whole = grapheme.size() < 6 ? Find(grapheme) : std::nullopt) {
        result += *whole;
      } else {
        ForEachCharacter(grapheme, [&](Character c) { result += Find(c.bytes).value_or(c.bytes); });
      }
      CheckGrowth(text.size(), result.size());
    };
    const char* start = text.data();
    int32_t previous = -1, state = 0;
    ForEachCharacter(text, [&](Character c) {
      if (previous >= 0 && utf8proc_grapheme_break_stateful(previous, c.code, &state)) {
        const char* const end = c.bytes.data();
        write({std::exchange(start, end), end});
      }
      previous = c.code;
    });
    write({start, text.data() + text.size()});
    return result;
  }

 private:
  uint32_t UnitAt(size_t index) const { return index < units_.size() ? units_[index] : 1U << 31; }
  static uint32_t OffsetOf(uint32_t unit) { return unit >> 10 << ((unit & 512) >> 6); }

  // What the shortest key with which the text starts becomes.
  std::optional<std::string_view> Find(std::string_view text) const {
    for (size_t at = OffsetOf(units_[0]); const char c : text) {
      const auto byte = static_cast<uint8_t>(c);
      const uint32_t unit = UnitAt(at ^= byte);
      if (byte == 0 || (unit & 0x800000ff) != byte) break;
      at ^= OffsetOf(unit);
      if ((unit & 256) == 0) continue;
      const size_t place = UnitAt(at) & 0x7fffffff;
      if (place < texts_.size() && StartsCharacter(texts_[place])) return &texts_[place];
      break;
    }
    return std::nullopt;
  }

  std::vector<uint32_t> units_;
  std::string texts_;
};

Normalizer MakeNormalizerStep(const Json& part, const std::string& type) {
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return InNormalForm(type.ends_with('C'), type[2] == 'K');
  if (type == "Lowercase") return ByCharacters(WriteLowercase);
  if (type == "StripAccents") return WithoutMarks(UTF8PROC_CATEGORY_ME);
  if (type == "Precompiled") return CharacterMap(Get<std::string>(part, "precompiled_charsmap"));
  if (type == "Prepend") {
    return [start = Get<std::string>(part, "prepend")](std::string_view text) {
      return text.empty() ? "" : absl::StrCat(start, text);
    };
  }
  if (type == "Replace") {
    return [pattern = PatternOf(part), content = Get<std::string>(part, "content")](
               std::string_view text) { return Replaced(text, pattern, content); };
  }
  if (type != "Strip") Refuse("the normalizer ", Shown(type), " is not supported");
  return [left = Get<bool>(part, "strip_left"),
          right = Get<bool>(part, "strip_right")](std::string_view text) {
    if (left) text = TrimStart(text);
    return std::string(right ? TrimEnd(text) : text);
  };
}

}  // namespace

Normalizer MakeNormalizer(const Json& part) {
  std::vector<Normalizer> steps;
  for (const Json* step : StepsOf(part, "normalizers")) {
    const auto type = Get<std::string>(*step, "type");
    type == "BertNormalizer" ? AddBertSteps(*step, steps)
                             : steps.push_back(MakeNormalizerStep(*step, type));
  }
  return [steps = std::move(steps)](std::string_view text) {
    std::string result(text);
    for (const Normalizer& step : steps) CheckGrowth(text.size(), (result = step(result)).size());
    return result;
  };
}

}  // namespace lull::models::detail
