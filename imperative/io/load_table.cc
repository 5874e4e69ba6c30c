#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "imperative/core/record.h"
#include "imperative/io/csv.h"
#include "imperative/io/input_file.h"
#include "imperative/io/text_file.h"
#include "imperative/io/utf8.h"
#include "lull/io.h"
#include "scheduler/threads.h"

namespace lull {
namespace internal::io {
namespace {

// The rows that the delimiter and the header are read off.
constexpr size_t kSampledRows = 64;
constexpr int64_t kChunkBytes = 1 << 18;

std::string ShownCell(std::string_view cell) {
  constexpr size_t kShown = 40;
  return graph::Text("'", cell.substr(0, kShown), cell.size() > kShown ? "...'" : "'");
}

// Each task's errors name the user's call.
void InParallel(int64_t count, const std::function<void(int64_t)>& task) {
  scheduler::ParallelFor(count, scheduler::Threads(),
                         [&, call = graph::current_call](int64_t i, int) {
                           const graph::Override named(graph::current_call, call);
                           task(i);
                         });
}

std::vector<std::string> EmptyStrings(int64_t count) {
  std::vector<std::string> strings;
  strings.reserve(count);
  kernels::AdviseHugePages(strings.data(), count * int64_t{sizeof(std::string)});
  strings.resize(count);
  return strings;
}

size_t FilledCells(const Row& row) {
  return row.cells.size() - std::ranges::count_if(row.cells, &Cell::is_blank);
}

// The most common number of cells in the first rows, and how many have it. The larger wins a tie.
std::pair<size_t, size_t> UsualWidth(RowReader reader) {
  std::map<size_t, size_t> counts;
  Row row;
  for (size_t i = 0; i < kSampledRows && reader.Next(row); ++i)
    counts[row.cells.size()] += row.is_cut ? 0 : 1;
  std::pair<size_t, size_t> usual;
  for (const auto [width, count] : counts) {
    if (count >= usual.second) usual = {width, count};
  }
  return usual;
}

// Of those that part the most rows evenly, a comma comes last, since it may be a decimal mark.
char DelimiterOf(std::string_view text, bool has_quotes) {
  char best = ',';
  size_t most = 0;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    const auto [width, count] = UsualWidth({text, delimiter, has_quotes});
    if (width > 1 && count > most) std::tie(best, most) = std::pair(delimiter, count);
  }
  // In one column of decimal commas, the header has none.
  Row first;
  const bool is_one_column = best == ',' && UsualWidth({text, ','}).first == 2 &&
                             RowReader(text, ',').Next(first) && first.cells.size() == 1;
  RowReader rest(text, ';');
  bool are_numbers = is_one_column && rest.Next(first);
  for (size_t i = 0; are_numbers && i < kSampledRows && rest.Next(first); ++i)
    are_numbers = ValueOf(first.cells[0].raw).kind <= CellKind::kNumber;
  return are_numbers ? ';' : best;
}

bool IsNumber(const Cell& cell) { return ValueOf(cell.raw).kind == CellKind::kNumber; }

// Years at even steps often name columns, beside a word. Other numbers hardly do.
bool LooksLikeData(const Row& row) {
  constexpr double kMaxStep = 10;
  std::vector<double> years;
  bool has_word = false;
  for (const Cell& cell : row.cells) {
    const CellValue value = ValueOf(cell.raw);
    has_word |= value.kind > CellKind::kNumber;
    if (value.kind != CellKind::kNumber) continue;
    if (value.mark != 0 || value.number < 1800 || value.number > 2200) return true;
    years.push_back(value.number);
  }
  const auto is_odd = [&](double a, double b) {
    return b - a != years[1] - years[0] || std::abs(b - a) > kMaxStep;
  };
  return !has_word || years.size() == 1 || std::ranges::adjacent_find(years, is_odd) != years.end();
}

class TableReader {
 public:
  // It holds the file's first bytes, and reads the header there. Unless those are all, threads read
  // the rows a chunk at a time, and an error says only that the file must be read whole.
  TableReader(const TextFile& source, int64_t held, const TableOptions& options)
      : source_(source),
        file_(source.name()),
        options_(options),
        is_whole_(held == source.size()),
        head_(source.Read(0, held)),
        body_(Start()) {
    ReadHeader();
    CutChunks();
  }

  // The first rows nearly always tell which columns are text, so one reading is enough.
  Table Read() {
    MakeRoom();
    const Layout guess = LayoutOf(CensusOfFirstRows());
    Table table = ReadAs(guess);
    const std::vector<Census> census = CensusOfChunks();
    const Layout layout = LayoutOf(census);
    for (const size_t i : layout.numbers) CheckNumbers(columns_[i], census[i]);
    CheckDecimalMark(layout.numbers, census);
    if (layout != guess) {
      table = {};
      table = ReadAs(layout);
    }
    source_.RequireUnchanged();
    return table;
  }

 private:
  struct Sighting {
    int64_t count = 0, line = 0;  // The first's.
    std::string cell;

    void Note(std::string_view seen, int64_t at) {
      if (count++ == 0) std::tie(cell, line) = std::pair(seen, at);
    }
    void Add(const Sighting& later) {
      if (count == 0) std::tie(cell, line) = std::tie(later.cell, later.line);
      count += later.count;
    }
  };
  // What a column's cells hold.
  struct Census {
    int64_t Count(CellKind kind) const { return kinds[static_cast<size_t>(kind)].count; }
    int64_t Words() const { return Count(CellKind::kText) + Count(CellKind::kCode); }
    int64_t Numbers() const { return Count(CellKind::kNumber) + Count(CellKind::kFormatted); }

    void Note(CellValue value, std::string_view cell, int64_t line) {
      kinds[static_cast<size_t>(value.kind)].Note(cell, line);
      if (value.mark != 0)
        marks[value.mark == ',' ? 1 : 0][value.may_group ? 1 : 0].Note(cell, line);
    }
    void Add(const Census& later) {
      for (size_t kind = 0; kind < kinds.size(); ++kind) kinds[kind].Add(later.kinds[kind]);
      for (const int i : {0, 1, 2, 3}) marks[i / 2][i % 2].Add(later.marks[i / 2][i % 2]);
    }

    std::array<Sighting, 5> kinds;
    // Numbers with a point and with a comma: those in which it must be decimal, and the others.
    std::array<std::array<Sighting, 2>, 2> marks;
  };
  struct Column {
    std::string name;
    bool is_unnamed, is_text, is_numbers;
  };
  // Where the columns go. One with no name and no values is in neither list.
  struct Layout {
    bool operator==(const Layout&) const = default;

    std::vector<size_t> numbers, texts;
  };
  // Lines that one thread reads.
  struct Chunk {
    int64_t first, end;  // Bytes of the file.
    std::vector<Census> census;
    int64_t first_slot = 0, slots = 0;  // Its room in the table.
    int64_t rows = 0;
  };

  template <class... Parts>
  [[noreturn]] void RejectLine(int64_t line, const Parts&... parts) const {
    Reject(graph::Text("line ", line, " of ", file_), parts...);
  }

  // Excel may name the delimiter in a first line.
  RowReader Start() {
    std::string_view text = absl::StripPrefix(TextIn(head_), "\ufeff");
    for (int64_t i = 0; i < options_.skip && !text.empty(); ++i) {
      text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size() - 1));
      text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    }
    const bool is_named = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
    delimiter_ = options_.delimiter ? *options_.delimiter
                 : is_named         ? text[4]
                                    : DelimiterOf(text, options_.quotes);
    if (is_named) text.remove_prefix(5);
    return {text, delimiter_, options_.quotes, options_.skip + 1};
  }

  std::string TextOf(const Cell& cell, int64_t line) const {
    std::string text = cell.Text();
    if (!IsUtf8(text)) RejectLine(line, "is not UTF-8. Save the file as CSV in UTF-8");
    if (text.starts_with('\'') && NeedsApostrophe(text)) text.erase(0, 1);
    return text;
  }

  // Leaves the body at the header. A title fills fewer cells than that, which names every column
  // but perhaps an index.
  void SkipTitle() {
    const size_t width = UsualWidth(body_).first;
    size_t filled = 0;
    Row row, next;
    RowReader sample = body_;
    for (size_t i = 0; i < kSampledRows && sample.Next(row); ++i)
      filled = std::max(filled, std::min(FilledCells(row), width));
    const auto is_comment = [](const Row& x) { return x.cells[0].raw.starts_with("# "); };
    for (RowReader rest = body_; rest.Next(row) && RowReader(rest).Next(next); body_ = rest) {
      if (is_comment(row) && is_comment(next)) continue;
      const size_t own = FilledCells(row);
      if (row.is_cut || IsNumber(row.cells[0]) || own >= filled) return;
      if (2 * own <= filled ? row.cells[0].is_blank() && own + 1 == filled
                            : row.cells.size() >= width)
        return;
      if (own > 1 && row.cells.size() + 1 == width && next.line == row.line + 1 &&
          !is_comment(row)) {
        RejectLine(row.line, "has ", row.cells.size(), " cells, but the rows below have ", width,
                   ". Give each column a name, or set the option skip if the line is a title");
      }
    }
  }

  // Such a file would otherwise be one column of text.
  void CheckSpaces() const {
    Row row, parts;
    if (options_.delimiter || !RowReader(body_).Next(row) || row.cells.size() > 1) return;
    if (RowReader(row.cells[0].raw, ' ').Next(parts) && !row.cells[0].is_quoted &&
        parts.cells.size() > 1 && std::ranges::all_of(parts.cells, IsNumber))
      RejectLine(row.line, "has numbers between spaces. Set the option delimiter to ' '");
  }

  void ReadHeader() {
    SkipTitle();
    const RowReader before = body_;
    Row row;
    if (!body_.Next(row)) Reject(file_, "has no rows");
    CheckQuotes(row);
    CheckSpaces();
    // As numpy.savetxt starts a header.
    if (delimiter_ == ' ' && row.cells.size() > 1 && row.cells[0].raw == "#" &&
        UsualWidth(body_).first < row.cells.size())
      row.cells.erase(row.cells.begin());
    if (!options_.header && LooksLikeData(row))
      RejectLine(row.line,
                 "has numbers where names should be. Set the option header to false, or to true if "
                 "they are names");
    const bool has_header = options_.header.value_or(true);
    if (!has_header) body_ = before;
    std::set<std::string> names;
    for (const Cell& cell : row.cells) {
      const bool is_unnamed = !has_header || cell.raw.empty();
      std::string name = is_unnamed ? std::to_string(columns_.size()) : TextOf(cell, row.line);
      if (!names.insert(name).second) RejectLine(row.line, "names two columns ", ShownCell(name));
      const bool is_text = std::ranges::count(options_.text, name) > 0;
      const bool is_numbers = std::ranges::count(options_.numbers, name) > 0;
      columns_.push_back({std::move(name), has_header && is_unnamed, is_text, is_numbers});
    }
    for (const auto* listed : {&options_.text, &options_.numbers}) {
      for (const std::string& name : *listed) {
        if (!names.contains(name)) RejectLine(row.line, "names no column ", ShownCell(name));
      }
    }
  }

  void CheckQuotes(const Row& row) const {
    if (row.is_cut)
      RejectLine(row.line,
                 "has a quote that does not close at the end of its cell. Correct it, or turn the "
                 "option quotes off");
  }

  void CutChunks() {
    int64_t first = body_.rest().data() - TextIn(head_).data();
    if (is_whole_) return chunks_.push_back({first, source_.size()});
    Row row;
    RowReader sample = body_;
    for (size_t i = 0; i <= kSampledRows; ++i) {
      if (!sample.Next(row)) Reject(file_, "has a long title");
    }
    // A census takes some hundreds of bytes for each column.
    const int64_t bytes = std::max(kChunkBytes, 4096 * std::ssize(columns_));
    for (; first < source_.size(); first = chunks_.back().end)
      chunks_.push_back({first, source_.LineEnd(first + bytes)});
  }

  // To read a chunk again from the system's cache is quicker than to get new pages for all the
  // text. One that is cut inside quotes ends with a row that `is_cut`.
  void ForEachChunk(const std::function<void(Chunk&, RowReader)>& read) {
    if (is_whole_) return read(chunks_[0], body_);
    InParallel(std::ssize(chunks_), [&](int64_t i) {
      const kernels::Buffer text = source_.Read(chunks_[i].first, chunks_[i].end);
      read(chunks_[i], {TextIn(text), delimiter_, options_.quotes});
    });
  }

  bool StartsWithCellsOfSeveralLines() const {
    const auto has_lines = [](const Cell& cell) { return absl::StrContains(cell.raw, '\n'); };
    RowReader sample = body_;
    Row row;
    for (size_t i = 0; i < kSampledRows && sample.Next(row); ++i) {
      if (std::ranges::any_of(row.cells, has_lines)) return true;
    }
    return false;
  }

  // Gives each chunk room for as many rows as it can have. Lines are quicker to count than rows.
  void MakeRoom() {
    const bool has_more_lines = StartsWithCellsOfSeveralLines();
    ForEachChunk([&](Chunk& chunk, RowReader reader) {
      chunk.slots = reader.MostRows(columns_.size());
      if (!has_more_lines) return;
      int64_t rows = 0;
      for (Row row; reader.Next(row); ++rows) CheckQuotes(row);
      chunk.slots = std::min(chunk.slots, rows);
    });
    for (Chunk& chunk : chunks_) chunk.first_slot = std::exchange(slots_, slots_ + chunk.slots);
  }

  CellValue ValueIn(const Column& column, std::string_view cell) const {
    if (column.is_text) return {CellKind::kText};
    if (std::ranges::count(options_.missing, cell) > 0) return {CellKind::kMissing};
    CellValue value = ValueOf(cell);
    if (column.is_numbers && value.kind == CellKind::kCode) value.kind = CellKind::kNumber;
    return value;
  }

  std::vector<Census> CensusOfFirstRows() const {
    std::vector<Census> census(columns_.size());
    RowReader reader = body_;
    Row row;
    for (size_t rows = 0; rows < kSampledRows && reader.Next(row); ++rows) {
      for (size_t i = 0; i < std::min(census.size(), row.cells.size()); ++i)
        census[i].Note(ValueIn(columns_[i], row.cells[i].raw), row.cells[i].raw, row.line);
    }
    return census;
  }

  std::vector<Census> CensusOfChunks() const {
    std::vector<Census> census(columns_.size());
    for (const Chunk& chunk : chunks_) {
      for (size_t i = 0; i < census.size(); ++i) census[i].Add(chunk.census[i]);
    }
    return census;
  }

  // A few words among numbers are likelier a slip than a column of text.
  Layout LayoutOf(const std::vector<Census>& census) const {
    Layout layout;
    for (size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      const int64_t words = census[i].Words(), numbers = census[i].Numbers();
      if (column.is_unnamed && words + numbers == 0) continue;
      const bool is_text = column.is_text || census[i].Count(CellKind::kCode) > 0 ||
                           (!column.is_numbers && words > numbers);
      (is_text ? layout.texts : layout.numbers).push_back(i);
    }
    return layout;
  }

  void CheckRow(const Row& row) const {
    CheckQuotes(row);
    const size_t width = columns_.size();
    if (row.cells.size() < width || !std::all_of(row.cells.begin() + std::ssize(columns_),
                                                 row.cells.end(), std::mem_fn(&Cell::is_blank)))
      RejectLine(row.line, "has ", row.cells.size(), row.cells.size() == 1 ? " cell" : " cells",
                 ", but there are ", width, " columns");
  }

  void ReadChunk(Chunk& chunk, RowReader reader, const Layout& layout, double* values,
                 std::span<std::string* const> texts) const {
    // Locals, since other threads write to the chunks beside this one.
    std::vector<Census> census(columns_.size());
    std::vector<double> numbers(columns_.size());
    int64_t slot = chunk.first_slot;
    values += slot * layout.numbers.size();
    for (Row row; reader.Next(row); ++slot) {
      CheckRow(row);
      if (slot == chunk.first_slot + chunk.slots) Reject(file_, "changed while it was read");
      for (size_t i = 0; i < numbers.size(); ++i) {
        const CellValue value = ValueIn(columns_[i], row.cells[i].raw);
        census[i].Note(value, row.cells[i].raw, row.line);
        numbers[i] = value.number;
      }
      for (const size_t i : layout.numbers) *values++ = numbers[i];
      for (size_t i = 0; i < texts.size(); ++i)
        texts[i][slot] = TextOf(row.cells[layout.texts[i]], row.line);
    }
    chunk.census = std::move(census);
    chunk.rows = slot - chunk.first_slot;
  }

  // Moves rows of that width up, into the slots that earlier chunks have not used.
  template <class T>
  void CloseGaps(T* cells, size_t width) const {
    for (T* to = cells; const Chunk& chunk : chunks_) {
      T* const from = cells + chunk.first_slot * width;
      if (to != from) std::move(from, from + chunk.rows * width, to);
      to += chunk.rows * width;
    }
  }

  Table ReadAs(const Layout& layout) {
    Table table;
    const int64_t width = std::ssize(layout.numbers);
    kernels::Buffer cells = graph::Allocate({{slots_, width}, f64});
    auto* const values = reinterpret_cast<double*>(cells.data());
    std::vector<std::string*> texts;
    texts.reserve(layout.texts.size());
    for (const size_t i : layout.texts)
      texts.push_back((table.text[columns_[i].name] = EmptyStrings(slots_)).data());
    ForEachChunk(
        [&](Chunk& chunk, RowReader reader) { ReadChunk(chunk, reader, layout, values, texts); });

    int64_t rows = 0;
    for (const Chunk& chunk : chunks_) rows += chunk.rows;
    for (auto& [name, column] : table.text) {
      CloseGaps(column.data(), 1);
      column.resize(rows);
      column.shrink_to_fit();
    }
    const graph::Type type{{rows, width}, f64};
    if (rows < slots_) {
      CloseGaps(values, width);
      kernels::Buffer exact = graph::Allocate(type);
      std::memcpy(exact.data(), cells.data(), exact.bytes());
      cells = std::move(exact);
    }
    for (const size_t i : layout.numbers) table.names.push_back(columns_[i].name);
    table.values = Wrap(graph::OnDefaultDevice(graph::RecordStored(type, std::move(cells))));
    return table;
  }

  void CheckNumbers(const Column& column, const Census& census) const {
    const int64_t words = census.Words();
    if (words + census.Count(CellKind::kFormatted) == 0) return;
    const auto& [count, line, cell] =
        census.kinds[static_cast<size_t>(words > 0 ? CellKind::kText : CellKind::kFormatted)];
    RejectLine(line, "has ", ShownCell(cell), " in the column ", ShownCell(column.name), ", which ",
               words > 0 ? "otherwise holds numbers. Correct it, list it in the option missing"
                         : "is no plain number. Save it without its format",
               ", or list the column in the option text");
  }

  void CheckDecimalMark(const std::vector<size_t>& numbers,
                        const std::vector<Census>& census) const {
    std::array<std::array<const Sighting*, 2>, 2> firsts{};
    for (const size_t i : numbers) {
      for (const int mark : {0, 1}) {
        for (const int doubt : {0, 1}) {
          const Sighting& own = census[i].marks[mark][doubt];
          if (own.count > 0 && firsts[mark][doubt] == nullptr) firsts[mark][doubt] = &own;
        }
      }
    }
    const bool is_evident = firsts[0][0] != nullptr || firsts[1][0] != nullptr;
    const char decimal = options_.decimal ? *options_.decimal
                         : is_evident     ? (firsts[0][0] != nullptr ? '.' : ',')
                                          : (delimiter_ == ';' ? ',' : '.');
    for (const Sighting* other : firsts[decimal == '.' ? 1 : 0]) {
      if (other == nullptr) continue;
      RejectLine(other->line, "has ", ShownCell(other->cell), ", but the decimal mark ",
                 options_.decimal || is_evident ? "is '" : "would usually be '", decimal,
                 "'. Save the numbers without marks for thousands, or set the option decimal");
    }
  }

  const TextFile& source_;
  const std::string& file_;
  const TableOptions& options_;
  const bool is_whole_;
  const kernels::Buffer head_;
  char delimiter_ = ',';
  RowReader body_;  // After the header.
  std::vector<Column> columns_;
  std::vector<Chunk> chunks_;
  int64_t slots_ = 0;
};

Table ReadTable(const TextFile& file, const TableOptions& options) {
  if (file.size() == 0) Reject(file.name(), "has no rows");
  if (!file.is_gzip() && file.size() > kChunkBytes) {
    int64_t head = kChunkBytes;
    for (size_t line = 0; line < 2 * kSampledRows; ++line) head = file.LineEnd(head);
    try {
      return TableReader(file, head, options).Read();
    } catch (const FileError&) {
      // A chunk may have been cut inside quotes, and does not know its lines' numbers.
      if (head == file.size()) throw;
    }
  }
  return TableReader(file, file.size(), options).Read();
}

}  // namespace
}  // namespace internal::io

using namespace internal;

Table load_table(const std::string& path, const TableOptions& options, Location location) {
  const Call call("load_table", location);
  io::CheckPath(path);
  if (options.decimal && options.decimal != '.' && options.decimal != ',')
    Fail<ValueError>("the decimal mark must be '.' or ',', but is '", *options.decimal, "'");
  if (options.delimiter && absl::StrContains("\"\r\n", *options.delimiter))
    Fail<ValueError>("a quote or the end of a line cannot be the delimiter");
  if (options.skip < 0) Fail<ValueError>("skip must be at least 0, but is ", options.skip);
  return io::ReadTable(io::TextFile(path), options);
}

Tensor Table::at(const std::string& name, Location location) const {
  const Call call("Table::at", location, values);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    Fail<ValueError>(text.contains(name) ? "the column holds text: '" : "there is no column '",
                     name, "'. Those of numbers are: ", absl::StrJoin(names, ", "));
  }
  return values[{Slice{}, found - names.begin()}];
}

}  // namespace lull
