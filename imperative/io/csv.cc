#include "imperative/io/csv.h"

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

bool IsMissing(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kMarks = {"", "NA", "N/A", "#N/A", "NaN", "null"};
  return std::ranges::any_of(kMarks, [&](auto mark) { return absl::EqualsIgnoreCase(cell, mark); });
}

// Thousands, a currency, a percent sign or an accountant's brackets. A date has no groups of three.
bool IsFormattedNumber(std::string_view cell) {
  static const std::regex& pattern = *new std::regex(
      "[-+(]?(\\$|\u20ac|\u00a3|\u00a5)?( |\u00a0)?-?(\\d+|\\d{1,3}((,|\\.|'| "
      "|\u00a0|\u202f)\\d{3})+)"
      "([.,]\\d+)?( |\u00a0)?(%|\\$|\u20ac|\u00a3|\u00a5)?[-)]?");
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || c == '/' || c == ':'; };
  return cell.size() <= kMaxNumberLength && std::ranges::none_of(cell, is_letter) &&
         cell.find('-', 2) >= cell.size() - 1 &&
         std::regex_match(cell.begin(), cell.end(), pattern);
}

// For what is no plain number.
[[gnu::noinline]] CellValue ValueOfOther(std::string_view cell) {
  if (IsMissing(cell)) return {CellKind::kMissing, NAN};
  if (absl::ascii_isalpha(cell[0])) return {CellKind::kText, NAN};
  const bool has_comma = std::ranges::count(cell, ',') == 1 && !absl::StrContains(cell, '.');
  if (cell.size() <= kMaxNumberLength && (has_comma || cell.starts_with(kMinusSign))) {
    CellValue value =
        ValueOf(absl::StrReplaceAll(cell, {{",", has_comma ? "." : ","}, {kMinusSign, "-"}}));
    if (has_comma) value.mark = ',';
    if (value.kind == CellKind::kNumber) return value;
  }
  return {IsFormattedNumber(cell) ? CellKind::kFormatted : CellKind::kText, NAN};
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
    do {
      row.cells.push_back(NextCell(row));
    } while (PassEnd());
    if (!std::ranges::all_of(row.cells, &Cell::is_blank)) return true;
  }
  return false;
}

std::vector<RowReader> RowReader::Split(size_t bytes) const {
  std::vector<RowReader> parts;
  for (std::string_view rest = rest_; !rest.empty();) {
    const size_t length = std::min(rest.find('\n', bytes), rest.size() - 1) + 1;
    parts.emplace_back(rest.substr(0, length), delimiter_, has_quotes_, 0);
    rest.remove_prefix(length);
  }
  return parts;
}

int64_t RowReader::MostRows(size_t cells) const {
  size_t lines = rest_.empty() || rest_.ends_with('\n') ? 0 : 1;
  for (size_t at = 0; (at = rest_.find('\n', at)) != std::string_view::npos; ++at) ++lines;
  for (size_t at = 0; (at = rest_.find('\r', at)) != std::string_view::npos; ++at)
    lines += rest_.substr(at).starts_with("\r\n") ? 0 : 1;
  return static_cast<int64_t>(std::min(lines, (rest_.size() + 1) / cells));
}

size_t RowReader::CellLength() const {
  // Sixteen bytes at a time, so that a cell's length costs no mispredicted branch.
  using Bytes = char __attribute__((vector_size(16)));
  size_t length = 0;
  for (Bytes bytes; length + sizeof(bytes) <= rest_.size(); length += sizeof(bytes)) {
    std::memcpy(&bytes, &rest_[length], sizeof(bytes));
    const auto ends = (bytes == delimiter_) | (bytes == '\n') | (bytes == '\r');
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(ends);
    if ((low | high) != 0)
      return length + (std::countr_zero(low) + (low == 0 ? std::countr_zero(high) : 0)) / 8;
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
    std::string_view raw(rest_.data(), CellLength());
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
  const bool goes_on = rest_.starts_with(delimiter_);
  rest_.remove_prefix(std::min<size_t>(rest_.starts_with("\r\n") ? 2 : 1, rest_.size()));
  line_ += goes_on ? 0 : 1;
  return goes_on;
}

CellValue ValueOf(std::string_view cell) {
  const std::string_view given = cell;
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  CellValue value{CellKind::kNumber};
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value.number);
  if (end != cell.end() || error != std::errc() || std::isnan(value.number))
    return ValueOfOther(given);
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t digits = std::ranges::find_if_not(cell, absl::ascii_isdigit) - cell.begin();
  if (digits == cell.size()) {
    const bool is_phone = given.starts_with('+') && digits >= kMinPhoneDigits;
    if ((digits > 1 && cell[0] == '0') || is_phone || std::abs(value.number) >= 0x1p53)
      value.kind = CellKind::kCode;
  } else if (cell[digits] == '.') {
    value.mark = '.';
    value.may_group = digits >= 1 && digits <= 3 && cell[0] != '0' && cell.size() == digits + 4 &&
                      std::ranges::all_of(cell.substr(digits + 1), absl::ascii_isdigit);
  }
  return value;
}

bool NeedsApostrophe(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' "), text.size()));
  return !text.empty() &&
         (absl::StrContains("=+-@\t\r", text[0]) || ValueOf(text).kind != CellKind::kText);
}

}  // namespace lull::internal::io
