#include "graph/nodes/dot.h"

#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graph/nodes/trace.h"
#include "graph/nodes/variable.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Graphviz gives a meaning to backslashes and to HTML's entities, even in a plain label.
std::string Quoted(std::string text) {
  for (char& c : text) {
    if (c != '\n' && static_cast<unsigned char>(c) < ' ') c = ' ';
  }
  return absl::StrCat(
      "\"",
      absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}}),
      "\"");
}

// Where a transform's function starts. It has a box apart from that of the transform's results.
bool IsEntry(const Node* node) {
  return node->op == Op::kPlaceholder || node->op == Op::kElement || node->op == Op::kGate ||
         (node->op == Op::kIdentity && node->depth > 0 && node->depth % kTransformDepth == 0);
}

std::string Attributes(const Node* node) {
  const bool is_variable = node->op == Op::kVersion;
  std::string name = is_variable ? VariableState::NameOf(node) : "";
  if (name.empty())
    name = is_variable ? "variable" : node->origin.name != nullptr ? node->origin.name : "tensor";
  std::string label =
      Text(IsEntry(node) ? "inside " : "", name, "\n", node->type.dtype, " ", node->type.shape);
  if (node->device != kHost) label += Text(" on ", DeviceAt(node->device));
  if (const Location at = node->origin.location; !is_variable && at.line() != 0) {
    label += Text("\n", std::filesystem::path(at.file_name()).filename().string(), ":", at.line());
  }
  return absl::StrCat("label=", Quoted(label), is_variable ? ", shape=cylinder" : "",
                      node->evaluated ? ", style=filled" : "");
}

struct Drawing {
  // A call's box shows the first of its nodes that is reached, which is its result.
  size_t BoxOf(const Node* node) {
    const Origin& origin = node->origin;
    const bool is_variable = node->op == Op::kVersion;
    const Node* own = is_variable || IsEntry(node) ? node : nullptr;
    const auto [entry, is_new] =
        numbers.try_emplace({origin.number, origin.name, own}, numbers.size());
    if (is_new) {
      boxes[NamesOf(is_variable ? kRootScope : origin.in.scope)].push_back(
          absl::StrCat("n", entry->second, " [", Attributes(node), "];\n"));
    }
    return entry->second;
  }

  HashMap<std::tuple<uint32_t, const void*, const Node*>, size_t> numbers;
  std::map<std::vector<std::string>, std::vector<std::string>> boxes;  // By their scope's names.
  std::set<std::pair<size_t, size_t>> arrows;
};

Drawing DrawingOf(std::span<Node* const> targets) {
  Drawing drawing;
  const std::lock_guard lock(GraphMutex());
  const uint64_t walk = NewWalk();
  for (Node* target : targets) drawing.BoxOf(target);
  for (std::vector<Node*> stack(targets.begin(), targets.end()); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (std::exchange(node->walk, walk) == walk) continue;
    const size_t to = drawing.BoxOf(node);
    for (Node* input : node->inputs) {
      if (const size_t from = drawing.BoxOf(input); from != to) drawing.arrows.emplace(from, to);
      stack.push_back(input);
    }
  }
  return drawing;
}

}  // namespace

std::string ToDot(std::span<Node* const> targets) {
  const Drawing drawing = DrawingOf(targets);
  std::string text =
      "digraph lull {\n  node [shape=box, fontname=sans, fontsize=10];\n  fontname=sans;\n  "
      "labeljust=l;\n";
  std::vector<std::string> open;
  const auto add = [&](const std::string& line) {
    text += std::string(2 * open.size() + 2, ' ') + line;
  };
  const auto close_down_to = [&](size_t depth) {
    while (open.size() > depth) {
      open.pop_back();
      add("}\n");
    }
  };
  // Sorted, so a scope's children follow it.
  for (int clusters = 0; const auto& [path, boxes] : drawing.boxes) {
    close_down_to(std::ranges::mismatch(open, path).in1 - open.begin());
    while (open.size() < path.size()) {
      add(absl::StrCat("subgraph cluster", clusters++, " {\n"));
      open.push_back(path[open.size()]);
      add(absl::StrCat("label=", Quoted(open.back()), ";\n"));
    }
    for (const std::string& box : boxes) add(box);
  }
  close_down_to(0);
  for (const auto& [from, to] : drawing.arrows) add(absl::StrCat("n", from, " -> n", to, ";\n"));
  return text + "}\n";
}

}  // namespace lull::graph
