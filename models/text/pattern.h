// What a tokenizer's parts look for in valid UTF-8.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "models/files/json.h"

namespace lull::models::detail {

// Visits its matches in order. They do not overlap.
using MatchVisitor = absl::FunctionRef<void(size_t begin, size_t end)>;
using Pattern = std::function<void(std::string_view text, MatchVisitor visit)>;

// Matching throws ValueError if it takes too many steps.
Pattern RegexPattern(std::string_view regex);
// Each character that passes is a match.
Pattern CharacterPattern(std::function<bool(int32_t)> test);
// From the "pattern" of a part: {"String": ...} or {"Regex": ...}.
Pattern PatternOf(const Json& part);

// What a part may make of a text: so many times its length, and a little more.
inline constexpr size_t kMaxGrowth = 32;
// Throws ValueError past that.
void CheckGrowth(size_t before, size_t after);

std::string Replaced(std::string_view text, const Pattern& pattern, std::string_view content);

}  // namespace lull::models::detail
