#include "models/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>

#include "absl/strings/str_replace.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

std::string RegexError(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Pattern RegexPattern(std::string_view regex) {
  // PCRE2's own spaces include U+180E, which Unicode's do not.
  const std::string own = absl::StrReplaceAll(
      regex,
      {{R"(\\)", R"(\\)"}, {R"(\s)", R"(\p{White_Space})"}, {R"(\S)", R"(\P{White_Space})"}});
  int error = 0;
  size_t place = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(own.data()), own.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
                    &place, nullptr),
      pcre2_code_free);
  if (code == nullptr)
    Refuse("the regex ", Shown(regex), " is not understood: ", RegexError(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return [code](std::string_view text, MatchVisitor visit) {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (data == nullptr) throw std::bad_alloc();
    const size_t* const range = pcre2_get_ovector_pointer(data.get());
    for (size_t at = 0; at < text.size();) {
      const auto match = [&](uint32_t options) {
        return pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                           options | PCRE2_NO_UTF_CHECK, data.get(), nullptr);
      };
      int found = match(0);
      if (found == PCRE2_ERROR_JIT_STACKLIMIT) found = match(PCRE2_NO_JIT);
      if (found == PCRE2_ERROR_NOMATCH) return;
      if (found < 0)
        Fail<ValueError>("the tokenizer's regex has given up on the text: ", RegexError(found));
      at = range[1];
      visit(range[0], range[1]);
      if (range[0] == at && at < text.size()) at += FirstCharacter(text.substr(at)).bytes.size();
    }
  };
}

Pattern CharacterPattern(std::function<bool(int32_t)> test) {
  return [test = std::move(test)](std::string_view text, MatchVisitor visit) {
    ForEachCharacter(text, [&](Character c) {
      const size_t at = c.bytes.data() - text.data();
      if (test(c.code)) visit(at, at + c.bytes.size());
    });
  };
}

Pattern PatternOf(const Json& part) {
  const Json& pattern = Field(part, "pattern", Json::value_t::object);
  if (pattern.contains("Regex")) return RegexPattern(Get<std::string>(pattern, "Regex"));
  return [word = Get<std::string>(pattern, "String")](std::string_view text, MatchVisitor visit) {
    for (size_t at = 0; !word.empty() && (at = text.find(word, at)) != std::string_view::npos;
         at += word.size())
      visit(at, at + word.size());
  };
}

void CheckGrowth(size_t before, size_t after) {
  if (after > kMaxGrowth * (before + 32))
    Fail<ValueError>("the tokenizer makes a text over ", kMaxGrowth, " times as long");
}

std::string Replaced(std::string_view text, const Pattern& pattern, std::string_view content) {
  std::string result;
  size_t done = 0;
  pattern(text, [&](size_t begin, size_t end) {
    result.append(text.substr(done, begin - done)).append(content);
    CheckGrowth(text.size(), result.size());
    done = end;
  });
  return result.append(text.substr(done));
}

}  // namespace lull::models::detail
