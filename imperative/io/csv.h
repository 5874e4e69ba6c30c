// Rows and cells of delimited text, and what a cell can stand for.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lull::internal::io {

struct Cell {
  bool is_blank() const { return raw.empty() && !is_quoted; }
  std::string Text() const;

  std::string_view raw;  // Without its quotes, or the spaces around it.
  bool is_quoted = false;
};

struct Row {
  std::vector<Cell> cells;
  int64_t line = 0;     // On which it starts.
  bool is_cut = false;  // Its last cell has a quote that does not close where the cell ends.
};

class RowReader {
 public:
  RowReader(std::string_view text, char delimiter, bool has_quotes = true, int64_t line = 1)
      : rest_(text), delimiter_(delimiter), has_quotes_(has_quotes), line_(line) {}

  // It skips rows of blank cells, and returns false at the end.
  bool Next(Row& row);

  // No more rows of that many cells are left.
  int64_t MostRows(size_t cells) const;
  std::string_view rest() const { return rest_; }

 private:
  Cell NextCell(Row& row);
  // Up to the next delimiter or end of a line.
  size_t CellLength();
  void PassSpaces();
  // Steps over what ends a cell, and returns whether the row goes on.
  bool PassEnd();

  std::string_view rest_;
  char delimiter_;
  bool has_quotes_;
  int64_t line_;
  // A bit for each byte from `window_` on that ends a cell, as far as they are known.
  const char* window_ = rest_.data();
  uint64_t ends_ = 0;
};

enum class CellKind : uint8_t {
  kMissing,  // Empty, or such as NA.
  kNumber,
  kCode,       // Digits that a number would not keep, such as 007 or +4712345678.
  kFormatted,  // Such as $1,200 or 15%.
  kText,
};

// In this order it is returned in two registers.
struct CellValue {
  CellKind kind;
  char mark = 0;           // A number's decimal mark, if it has one.
  bool may_group = false;  // Whether that might part thousands instead, as in 1,234.
  double number = NAN;
};
CellValue ValueOf(std::string_view cell);

// Whether a spreadsheet, or ValueOf, would take that text for something else.
bool NeedsApostrophe(std::string_view text);

}  // namespace lull::internal::io
