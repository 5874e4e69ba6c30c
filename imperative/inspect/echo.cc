#include "lull/echo.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "imperative/inspect/printing.h"
#include "imperative/inspect/table.h"
#include "imperative/ops/windows.h"
#include "lull/inspect.h"
#include "lull/nn.h"
#include "lull/runtime.h"
#include "lull/sparse.h"

namespace lull {
namespace {

constexpr size_t kMaxItems = 20;
constexpr size_t kEdgeTensors = 3;
constexpr std::string_view kUndefined = "undefined";

std::string Streamed(const auto&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

// The type and shape of a tensor or a variable.
std::string TypeOf(const auto& x) {
  if (!x.defined()) return std::string(kUndefined);
  return Streamed(x.dtype(), " ", x.shape(),
                  x.device() == Device::cpu() ? "" : Streamed(" on ", x.device()));
}

std::string Describe(const Variable& variable) {
  if (!variable.defined()) return std::string(kUndefined);
  return absl::StrCat(variable.name(), variable.name().empty() ? "" : " ",
                      variable.trainable() ? "trainable " : "", TypeOf(variable));
}

// Rows start on a line of their own, so that they line up.
std::string WithElements(std::string_view heading, const Tensor& tensor) {
  const std::string elements = internal::Shortened(tensor);
  return absl::StrCat(heading, elements.find('\n') == std::string::npos ? " " : "\n", elements);
}

// A label, and the tensor to show after it, if any.
using Item = std::pair<std::string, const Tensor*>;

// Each on a line of its own, indented.
std::string Lines(const std::vector<Item>& items) {
  Tensors shown;
  for (const auto& [label, tensor] : items) {
    if (tensor != nullptr && tensor->defined()) shown.push_back(*tensor);
  }
  if (!shown.empty()) eval(shown, {});
  std::string text;
  for (const auto& [label, tensor] : items) {
    const std::string value = tensor != nullptr ? cling::printValue(tensor) : "";
    absl::StrAppend(&text, "\n  ", label,
                    absl::StrReplaceAll(value, {{"\n\n", "\n\n    "}, {"\n", "\n    "}}));
  }
  return text;
}

std::string List(std::string_view noun, std::vector<Item> items) {
  const std::string heading = absl::StrCat(items.size(), " ", noun, items.size() == 1 ? "" : "s");
  if (items.size() > kMaxItems) {
    items.erase(items.begin() + kEdgeTensors + 1, items.end() - kEdgeTensors);
    items[kEdgeTensors] = {"...", nullptr};
  }
  return heading + Lines(items);
}

// Not the dense value, which may well not fit in memory.
std::string WithParts(const Tensor& sparse) {
  const bool is_csr = sparse.storage() == Storage::csr;
  const std::array labels = {"values: ", is_csr ? "columns: " : "rows: ", "offsets: "};
  const Tensors all = parts(Input(sparse, {}));
  std::vector<Item> items;
  for (const Tensor& part : all) items.emplace_back(labels.at(items.size()), &part);
  return Streamed(sparse.storage(), " ", TypeOf(sparse), Lines(items));
}

// Its first and last rows, under its names. Text comes after the numbers.
std::vector<internal::Row> CellsOf(const Table& table, int64_t rows) {
  constexpr int64_t kEdgeRows = 5;
  constexpr size_t kCellBytes = 24;
  std::vector<internal::Row> cells = {{""}};
  cells[0].insert(cells[0].end(), table.names.begin(), table.names.end());
  for (const auto& [name, column] : table.text) cells[0].push_back(name);
  const int digits = std::min(print_options().precision, 6);
  for (int64_t i = 0; i < rows; ++i) {
    if (i == kEdgeRows && rows > static_cast<int64_t>(kMaxItems)) {
      cells.push_back({"..."});
      i = rows - kEdgeRows;
    }
    internal::Row& row = cells.emplace_back(internal::Row{std::to_string(i)});
    for (const double x :
         table.names.empty() ? std::vector<double>() : table.values[i].to_vector<double>())
      row.push_back(absl::StrFormat("%.*g", x == std::trunc(x) ? 16 : digits, x));
    for (const auto& [name, column] : table.text) {
      const std::string cell = i < std::ssize(column) ? column[i] : "";
      size_t end = std::min(cell.size(), kCellBytes);
      while (end < cell.size() && (cell[end] & 0xC0) == 0x80) ++end;  // Not inside a character.
      row.push_back(cell.substr(0, end) + (end < cell.size() ? "..." : ""));
    }
  }
  return cells;
}

struct Field {
  Field(std::string_view name, const auto& value)
      : text(Streamed(name, ": ", std::boolalpha, value)) {}
  std::string text;
};

std::string Fields(std::initializer_list<Field> fields) {
  const auto append = [](std::string* out, const Field& field) { *out += field.text; };
  return absl::StrCat("{", absl::StrJoin(fields, ", ", append), "}");
}

}  // namespace
}  // namespace lull

namespace cling {

using namespace lull;  // NOLINT(google-build-using-namespace)

std::string printValue(const Tensor* tensor) {
  if (!tensor->defined()) return TypeOf(*tensor);
  if (const auto options = quantization_of(Input(*tensor, {}))) {
    return WithElements(Streamed("quantized ", TypeOf(*tensor), " in ", options->bits, " bits"),
                        *tensor);
  }
  if (tensor->storage() != Storage::dense) return WithParts(*tensor);
  return WithElements(TypeOf(*tensor), *tensor);
}

std::string printValue(const Variable* variable) {
  if (!variable->defined()) return Describe(*variable);
  return WithElements(Describe(*variable), variable->value({}));
}

std::string printValue(const Tensors* tensors) {
  std::vector<Item> items;
  for (const Tensor& tensor : *tensors) items.emplace_back(Streamed(items.size(), ": "), &tensor);
  return List("tensor", std::move(items));
}

std::string printValue(const NamedTensors* tensors) {
  std::vector<Item> items;
  for (const auto& [name, tensor] : *tensors) items.emplace_back(name + ": ", &tensor);
  return List("tensor", std::move(items));
}

std::string printValue(const TopK* top) {
  return List("tensor", {{"values: ", &top->values}, {"indices: ", &top->indices}});
}

std::string printValue(const nn::LstmState* state) {
  return List("tensor", {{"hidden: ", &state->hidden}, {"cell: ", &state->cell}});
}

std::string printValue(const KeysAndValues* both) {
  return List("tensor", {{"keys: ", &both->keys}, {"values: ", &both->values}});
}

std::string printValue(const Table* table) {
  constexpr size_t kShownColumns = 12;
  const int64_t rows = !table->names.empty() ? table->values.size(0)
                       : table->text.empty() ? 0
                                             : std::ssize(table->text.begin()->second);
  std::vector<internal::Row> cells = CellsOf(*table, rows);
  for (internal::Row& row : cells) {
    row.resize(std::min(row.size(), cells[0].size()));
    if (row.size() <= kShownColumns + 2) continue;
    row.resize(kShownColumns + 1);
    row.emplace_back("...");
  }
  std::string text = internal::Tabulate(cells, table->names.size() + 1);
  text.pop_back();
  return absl::StrCat(rows, " rows, with ", table->names.size(), " columns of numbers and ",
                      table->text.size(), " of text\n", text);
}

std::string printValue(const Batches* batches) {
  return Fields(
      {{"size", batches->size()}, {"epoch", batches->epoch()}, {"index", batches->index()}});
}

std::string printValue(const PrintOptions* options) {
  return Fields({{"precision", options->precision},
                 {"threshold", options->threshold},
                 {"edge_items", options->edge_items},
                 {"line_width", options->line_width},
                 {"max_lines", options->max_lines}});
}

std::string printValue(const Variables* variables) {
  std::vector<Item> items;
  for (const Variable& variable : *variables) items.emplace_back(Describe(variable), nullptr);
  return List("variable", std::move(items));
}

std::string printValue(const Parameters* parameters) {
  std::vector<Item> items;
  for (const auto& [name, value] : parameters->state()) {
    items.emplace_back(Describe(parameters->at(name)), nullptr);
  }
  return List("variable", std::move(items));
}

std::string printValue(const nn::Linear* layer) {
  return Fields({{"weight", TypeOf(layer->weight)}, {"bias", TypeOf(layer->bias)}});
}

std::string printValue(const nn::ConvWeights* layer) {
  const ConvOptions& options = layer->options;
  return Fields({{"weight", TypeOf(layer->weight)},
                 {"bias", TypeOf(layer->bias)},
                 {"stride", options.stride},
                 {"padding", options.padding},
                 {"dilation", options.dilation},
                 {"groups", options.groups}});
}

std::string printValue(const nn::MultiHeadAttention* layer) {
  return Fields({{"width", layer->out_proj_weight.shape()[0]}, {"heads", layer->heads}});
}

std::string printValue(const KeyValueCache* cache) { return Fields({{"size", cache->size()}}); }

std::string printValue(const nn::Embedding* layer) {
  return Fields({{"weight", TypeOf(layer->weight)}});
}

std::string printValue(const nn::LayerNorm* layer) {
  return Fields({{"weight", TypeOf(layer->weight)},
                 {"bias", TypeOf(layer->bias)},
                 {"epsilon", layer->epsilon}});
}

std::string printValue(const nn::RmsNorm* layer) {
  return Fields({{"weight", TypeOf(layer->weight)}, {"epsilon", layer->epsilon}});
}

std::string printValue(const nn::GroupNorm* layer) {
  return Fields({{"weight", TypeOf(layer->weight)},
                 {"bias", TypeOf(layer->bias)},
                 {"groups", layer->groups},
                 {"epsilon", layer->epsilon}});
}

std::string printValue(const nn::BatchNorm* layer) {
  return Fields({{"weight", TypeOf(layer->weight)},
                 {"bias", TypeOf(layer->bias)},
                 {"epsilon", layer->epsilon},
                 {"momentum", layer->momentum}});
}

std::string printValue(const nn::CellWeights* cell) {
  return Fields({{"weight_ih", TypeOf(cell->weight_ih)},
                 {"weight_hh", TypeOf(cell->weight_hh)},
                 {"bias_ih", TypeOf(cell->bias_ih)},
                 {"bias_hh", TypeOf(cell->bias_hh)}});
}

std::string printValue(const optim::Optimizer* optimizer) {
  return Fields({{"learning_rate", optimizer->learning_rate()}});
}

std::string printValue(const Shape* shape) { return Streamed(*shape); }
std::string printValue(const DType* dtype) { return Streamed(*dtype); }
std::string printValue(const Device* device) { return Streamed(*device); }

std::string printValue(const Options* options) {
  const auto field = [](const auto& value) { return value ? Streamed(*value) : "default"; };
  return Fields({{"dtype", field(options->dtype)}, {"device", field(options->device)}});
}

// The bindings stop compiling when a field is added.
std::string printValue(const Config* config) {
  const auto [threads, fuse, cache_plans, memoize, auto_batch, jit, eager, memory_limit,
              pending_limit, tf32, debug, memo_limit, default_dtype, roll_loops, match_repeats] =
      *config;
  return Fields({{"threads", threads},
                 {"fuse", fuse},
                 {"cache_plans", cache_plans},
                 {"memoize", memoize},
                 {"auto_batch", auto_batch},
                 {"jit", jit},
                 {"eager", eager},
                 {"memory_limit", memory_limit},
                 {"pending_limit", pending_limit},
                 {"tf32", tf32},
                 {"debug", debug},
                 {"memo_limit", memo_limit},
                 {"default_dtype", default_dtype},
                 {"roll_loops", roll_loops},
                 {"match_repeats", match_repeats}});
}

std::string printValue(const Stats* stats) {
  const auto [nodes_recorded, flushes, forced_flushes, kernels_run, kernels_compiled, plans_built,
              plan_hits, memo_hits, system_allocations, gpu_waits, graph_replays, elements_computed,
              gpu_fallbacks, repeats] = *stats;
  return Fields({{"nodes_recorded", nodes_recorded},
                 {"flushes", flushes},
                 {"forced_flushes", forced_flushes},
                 {"kernels_run", kernels_run},
                 {"kernels_compiled", kernels_compiled},
                 {"plans_built", plans_built},
                 {"plan_hits", plan_hits},
                 {"memo_hits", memo_hits},
                 {"system_allocations", system_allocations},
                 {"gpu_waits", gpu_waits},
                 {"graph_replays", graph_replays},
                 {"elements_computed", elements_computed},
                 {"gpu_fallbacks", gpu_fallbacks},
                 {"repeats", repeats}});
}

std::string printValue(const Memory* memory) {
  const auto [tensors, nodes, buffers, bytes, peak_bytes, pooled_bytes, memo_bytes] = *memory;
  return Fields({{"tensors", tensors},
                 {"nodes", nodes},
                 {"buffers", buffers},
                 {"bytes", bytes},
                 {"peak_bytes", peak_bytes},
                 {"pooled_bytes", pooled_bytes},
                 {"memo_bytes", memo_bytes}});
}

std::string printValue(const Profile* profile) {
  std::string table = lull::graph::Text(*profile);
  table.pop_back();
  return table;
}

std::string printValue(const Timing* timing) {
  return absl::StrFormat("%.3f ms, and %.3f ms in kernels", timing->wall_ms, timing->kernel_ms);
}

}  // namespace cling
