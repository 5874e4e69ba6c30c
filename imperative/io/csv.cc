#include "imperative/io/csv.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <regex>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace lull::internal::io {
namespace {

constexpr size_t kMaxNumberLength = 64, kMinPhoneDigits = 9;
constexpr std::string_view kMinusSign = "\u2212";

using Bytes = char __attribute__((vector_size(16)));

Bytes BytesAt(std::string_view text, size_t at) {
  Bytes bytes;
  std::memcpy(&bytes, &text[at], sizeof(bytes));
  return bytes;
}

// Those that are not empty.
size_t CountLines(std::string_view text) {
  const auto is_end = [](auto bytes) { return (bytes == '\n') | (bytes == '\r'); };
  size_t at = 0;
  __m128i sums = _mm_setzero_si128();
  for (; at + sizeof(Bytes) < text.size(); at += sizeof(Bytes)) {
    const auto lasts = -(~is_end(BytesAt(text, at)) & is_end(BytesAt(text, at + 1)));
    sums += _mm_sad_epu8(std::bit_cast<__m128i>(lasts), _mm_setzero_si128());
  }
  size_t count = sums[0] + sums[1];
  for (; at < text.size(); ++at)
    count += !is_end(text[at]) && (at + 1 == text.size() || is_end(text[at + 1])) ? 1 : 0;
  return count;
}

bool IsMissing(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kMarks = {"", "NA", "N/A", "#N/A", "NaN", "null"};
  return std::ranges::any_of(kMarks, [&](auto mark) {
    return cell.size() == mark.size() && absl::EqualsIgnoreCase(cell, mark);
  });
}

// Thousands, a currency, a percent sign or an accountant's brackets. A date has no groups of three.
bool IsFormattedNumber(std::string_view cell) {
  static const std::regex& pattern = *new std::regex(
      "[-+(]?(\\$|\u20ac|\u00a3|\u00a5)?( |\u00a0)?-?(\\d+|\\d{1,3}((,|\\.|'| "
      "|\u00a0|\u202f)\\d{3})+)"
      "([.,]\\d+)?( |\u00a0)?(%|\\$|\u20ac|\u00a3|\u00a5)?[-)]?");
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || c == '/' || c == ':'; };
  return cell.size() <= kMaxNumberLength && cell.find('-', 2) >= cell.size() - 1 &&
         std::ranges::none_of(cell, is_letter) &&
         std::regex_match(cell.begin(), cell.end(), pattern);
}

// Whether no number or missing mark starts as the cell does. Those may start with the i of inf, the
// n of NaN, or in UTF-8, the C2 or E2 of a currency or a minus sign.
bool StartsAsAWord(std::string_view cell) {
  const auto first = static_cast<uint8_t>(cell[0]);
  if (first >= 128) return first != 0xc2 && first != 0xe2;
  const int lower = first | 32;
  return lower >= 'a' && lower <= 'z' && lower != 'i' && lower != 'n';
}

// For what is no plain number.
[[gnu::noinline]] CellValue ValueOfOther(std::string_view cell) {
  if (IsMissing(cell)) return {CellKind::kMissing};
  if (absl::ascii_isalpha(cell[0])) return {CellKind::kText};
  const bool has_comma = std::ranges::count(cell, ',') == 1 && !absl::StrContains(cell, '.');
  if (cell.size() <= kMaxNumberLength && (has_comma || cell.starts_with(kMinusSign))) {
    CellValue value =
        ValueOf(absl::StrReplaceAll(cell, {{",", has_comma ? "." : ","}, {kMinusSign, "-"}}));
    if (has_comma) value.mark = ',';
    if (value.kind == CellKind::kNumber) return value;
  }
  return {IsFormattedNumber(cell) ? CellKind::kFormatted : CellKind::kText};
}

// NaN unless all of the text is a number without a sign.
[[gnu::noinline]] double MagnitudeOf(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return end == text.end() && error == std::errc() && !text.starts_with('-') ? number : NAN;
}

// Moves the digits at the start of the text to the end of the number, and returns how many.
size_t TakeDigits(std::string_view& text, uint64_t& number) {
  size_t count = 0;
  for (; count < text.size() && absl::ascii_isdigit(text[count]); ++count)
    number = number * 10 + (text[count] - '0');
  text.remove_prefix(count);
  return count;
}

}  // namespace

std::string Cell::Text() const {
  return is_quoted && absl::StrContains(raw, '"') ? absl::StrReplaceAll(raw, {{"\"\"", "\""}})
                                                  : std::string(raw);
}

[[gnu::flatten]] bool RowReader::Next(Row& row) {
  while (!rest_.empty()) {
    row.cells.clear();
    row.line = line_;
    row.is_cut = false;
    RowReader reader = *this;  // A copy stays in registers while the cells are stored.
    do {
      row.cells.emplace_back() = reader.NextCell(row);
    } while (reader.PassEnd());
    *this = reader;
    if (!std::ranges::all_of(row.cells, &Cell::is_blank)) return true;
  }
  return false;
}

int64_t RowReader::MostRows(size_t cells) const {
  return static_cast<int64_t>(std::min(CountLines(rest_), (rest_.size() + 1) / cells));
}

size_t RowReader::CellLength() {
  // One search serves several cells, and a cell's length costs no mispredicted branch.
  constexpr size_t kWindow = 64;
  const size_t passed = rest_.data() - window_;
  if (passed < kWindow && ends_ >> passed != 0) return std::countr_zero(ends_ >> passed);
  size_t length = 0;
  for (; length + kWindow <= rest_.size(); length += kWindow) {
    uint64_t found = 0;
    for (size_t at = 0; at < kWindow; at += sizeof(Bytes)) {
      const Bytes bytes = BytesAt(rest_, length + at);
      const auto ends = (bytes == delimiter_) | (bytes == '\n') | (bytes == '\r');
      found |= static_cast<uint64_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(ends))) << at;
    }
    if (found == 0) continue;
    window_ = &rest_[length];
    ends_ = found;
    return length + std::countr_zero(found);
  }
  const std::array ends = {delimiter_, '\n', '\r'};
  return std::min(rest_.find_first_of(ends.data(), length, ends.size()), rest_.size());
}

void RowReader::PassSpaces() {
  while (rest_.starts_with(' ')) rest_.remove_prefix(1);
}

Cell RowReader::NextCell(Row& row) {
  PassSpaces();
  if (!has_quotes_ || !rest_.starts_with('"')) {
    std::string_view raw(rest_.begin(), rest_.begin() + CellLength());
    rest_.remove_prefix(raw.size());
    while (raw.ends_with(' ')) raw.remove_suffix(1);
    return {raw};
  }
  size_t end = rest_.find('"', 1);
  while (end != std::string_view::npos && rest_.substr(end).starts_with("\"\""))
    end = rest_.find('"', end + 2);
  const std::string_view raw = rest_.substr(1, end - 1);
  rest_.remove_prefix(std::min(raw.size() + 2, rest_.size()));
  line_ += std::ranges::count(raw, '\n');
  if (delimiter_ != ' ') PassSpaces();
  const size_t stray = CellLength();
  row.is_cut |= end == std::string_view::npos || stray > 0;
  rest_.remove_prefix(stray);
  return {raw, true};
}

bool RowReader::PassEnd() {
  // Spaces line up columns, so a run of them is one delimiter, and none at the end of a line.
  if (delimiter_ == ' ') {
    PassSpaces();
    if (!rest_.empty() && rest_[0] != '\n' && rest_[0] != '\r') return true;
  }
  if (rest_.starts_with(delimiter_)) {
    rest_.remove_prefix(1);
    return true;
  }
  rest_.remove_prefix(std::min<size_t>(rest_.starts_with("\r\n") ? 2 : 1, rest_.size()));
  ++line_;
  return false;
}

CellValue ValueOf(std::string_view cell) {
  static constexpr std::array kPowers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  if (cell.empty()) return {CellKind::kMissing};
  if (StartsAsAWord(cell)) return {CellKind::kText};
  const int sign = static_cast<int>(cell[0] == '+') - static_cast<int>(cell[0] == '-');
  const std::string_view magnitude = cell.substr(std::abs(sign));
  std::string_view rest = magnitude;
  uint64_t digits = 0;
  const size_t whole = TakeDigits(rest, digits);
  const bool has_point = rest.starts_with('.');
  rest.remove_prefix(has_point ? 1 : 0);
  const size_t decimals = TakeDigits(rest, digits);

  // Both operands are exact, so the quotient is rounded once (Clinger, 1990).
  const bool is_short = rest.empty() && whole + decimals > 0 && whole + decimals < kPowers.size();
  const double number = is_short
                            ? static_cast<double>(static_cast<int64_t>(digits)) / kPowers[decimals]
                            : MagnitudeOf(magnitude);
  if (!is_short && std::isnan(number)) return ValueOfOther(cell);
  if (has_point) {
    const bool may_group =
        decimals == 3 && rest.empty() && whole >= 1 && whole <= 3 && magnitude[0] != '0';
    return {CellKind::kNumber, '.', may_group, std::copysign(number, sign)};
  }
  const bool is_phone = sign > 0 && whole >= kMinPhoneDigits;
  const bool is_code =
      rest.empty() && ((whole > 1 && magnitude[0] == '0') || is_phone || number >= 0x1p53);
  return {.kind = is_code ? CellKind::kCode : CellKind::kNumber,
          .number = std::copysign(number, sign)};
}

bool NeedsApostrophe(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' "), text.size()));
  return !text.empty() &&
         (absl::StrContains("=+-@\t\r", text[0]) || ValueOf(text).kind != CellKind::kText);
}

}  // namespace lull::internal::io
