#include "kernels/cuda/codegen/section.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/cuda/codegen/expression.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/memory/hash_map.h"

namespace lull::kernels::cuda {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::SubstituteAndAppend;

// Below this, the threads that wide loads would spare are idle anyway.
constexpr int64_t kMinWideElements = 4096;
// In a shorter row, too many steps would be partial.
constexpr int64_t kMinRaggedLength = 256;
constexpr int64_t kWidestLoadBytes = 16;
// Eight copies of more would crowd the instruction cache.
constexpr size_t kMaxEightfoldCode = 256;
constexpr std::string_view kEachNeighbour = "#pragma unroll\nfor (int v = 0; v < kWidth; ++v) ";

// Numbers the operands in the order of their use, so that equal loops have equal text.
void DropUnusedOperands(LoopNest& loop) {
  std::vector<View> used;
  HashMap<uint64_t, uint64_t> renamed;
  const auto rename = [&]<class Number>(Number& number) {
    const auto [entry, is_new] = renamed.try_emplace(number, used.size());
    if (is_new) used.push_back(loop.operands[number]);
    number = static_cast<Number>(entry->second);
  };
  for (VectorInstruction& instruction : loop.code) {
    if (HasOperand(instruction.opcode)) rename(instruction.immediate);
  }
  std::erase_if(loop.accesses,
                [&](const Access& access) { return !renamed.contains(access.operand); });
  for (Access& access : loop.accesses) {
    rename(access.operand);
    for (Access::Piece& piece : access.pieces) {
      rename(piece.operand);
      for (Access::Bound& bound : piece.bounds) rename(bound.index);
    }
  }
  loop.operands = std::move(used);
}

// Whether each `width` neighbours are one aligned Pack.
bool MovesWhole(const View& operand, int width, const std::optional<Dims>& skews) {
  const int64_t size = SizeOf(operand.dtype);
  const int64_t bytes = std::min(size * width, kWidestLoadBytes);
  for (size_t axis = 0; axis + 1 < operand.strides.size(); ++axis) {
    const int64_t stride =
        axis == 0 && operand.address.slot == kTeamSlot ? 0 : operand.strides[axis];
    if ((stride - (skews ? (*skews)[axis] : 0)) * size % bytes != 0) return false;
  }
  return operand.address.slot != kIndexSlot && operand.strides.back() == 1 &&
         AlignmentOf(operand.address, size * width) % bytes == 0;
}

// Those of the first operand that has all the loop's elements, as the others mostly lie too.
Dims SkewsOf(const LoopNest& loop, int width) {
  const auto is_full = [](const View& operand) {
    return operand.address.slot != kIndexSlot && operand.address.slot != kTeamSlot &&
           operand.strides.back() == 1 && std::ranges::count(operand.strides, 0) == 0;
  };
  const auto first = std::ranges::find_if(loop.operands, is_full);
  Dims skews(loop.dims.size() - 1);
  for (size_t axis = 0; axis < skews.size() && first != loop.operands.end(); ++axis)
    skews[axis] = first->strides[axis] & (width - 1);
  return skews;
}

void ChooseWidth(Section& section) {
  const LoopNest& loop = section.loop;
  if (Product(loop.dims) < kMinWideElements) return;
  // A column's total stays with one thread.
  const bool may_be_ragged =
      loop.dims.back() >= kMinRaggedLength && (section.folds_innermost || !Reduces(loop));
  for (const bool is_ragged : {false, true}) {
    for (const int width : {8, 4}) {
      const auto skews = is_ragged ? std::optional(SkewsOf(loop, width)) : std::nullopt;
      const auto gains = [&](const View& operand) {
        return MovesWhole(operand, width, skews) && (width == 4 || SizeOf(operand.dtype) == 2);
      };
      if ((is_ragged ? may_be_ragged : loop.dims.back() % width == 0) &&
          std::ranges::any_of(loop.operands, gains) &&
          (width == 4 || loop.code.size() <= kMaxEightfoldCode)) {
        section.width = width;
        section.skews = skews;
        return;
      }
    }
  }
}

class Writer {
 public:
  Writer(const Section& section, const std::string& prefix, KernelText& text)
      : section_(section), loop_(section.loop), prefix_(prefix), text_(text) {}

  std::string Write() && {
    SubstituteAndAppend(&out_, "{\nconstexpr int kWidth = $0, kTotals = $1;\n", section_.width,
                        section_.folds_innermost ? 1 : section_.width);
    Coordinates("item", section_.kept_axes, section_.kept_dims);
    ForEach(IsReduction, &Writer::StartTotals);
    out_ += section_.folded_axes.empty()
                ? "if (active && rank == 0) {\n"
                : "for (i64 step = first + rank; active && step < end; step += high / low) {\n";
    Coordinates("step", section_.folded_axes, section_.folded_dims);
    if (section_.skews) PlaceRaggedStep();
    ForEach([](Opcode opcode) { return opcode == Opcode::kLoad; }, &Writer::Load);
    ForEach([](Opcode opcode) { return opcode == Opcode::kLookUp; }, &Writer::NameTable);
    ForEach([](Opcode opcode) { return opcode == Opcode::kStore; }, &Writer::Declare);
    StrAppend(&out_, "#pragma unroll\nfor (int v = 0; v < kWidth; ++v) {\n",
              section_.skews ? "if (!inside(v)) continue;\n" : "", Statements(loop_.code), "}\n");
    ForEach([](Opcode opcode) { return opcode == Opcode::kStore; }, &Writer::Store);
    out_ += "}\n";
    ForEach(IsReduction, &Writer::FinishTotals);
    return out_ + "}\n";
  }

 private:
  // Once for each operand.
  void ForEach(bool (*wanted)(Opcode), void (Writer::*write)(const VectorInstruction&)) {
    std::vector<bool> done(loop_.operands.size());
    for (const VectorInstruction& instruction : loop_.code) {
      if (!wanted(instruction.opcode) || done[instruction.immediate]) continue;
      done[instruction.immediate] = true;
      (this->*write)(instruction);
    }
  }

  std::string Number(int64_t value) {
    std::string name = StrCat(prefix_, "n", numbers_++);
    text_.Number(name, value);
    return name;
  }

  void Coordinates(const char* index, const std::vector<size_t>& axes, const Dims& dims) {
    if (axes.empty()) return;
    SubstituteAndAppend(&out_, "u64 $0_left = $0;\n", index);
    for (size_t i = axes.size(); i-- > 0;) {
      const bool is_innermost = axes[i] + 1 == loop_.dims.size();
      const std::string name = is_innermost && section_.skews ? "aligned" : StrCat("c", axes[i]);
      if (i > 0 && dims[i] == 1) {
        StrAppend(&out_, "constexpr i64 ", name, " = 0;\n");
        continue;
      }
      SubstituteAndAppend(&out_,
                          i == 0 ? "const i64 $1 = $0_left$2;\n"
                                 : "const i64 $1 = $0_left % (u64)$3$2;\n$0_left /= (u64)$3;\n",
                          index, name, is_innermost ? " * kWidth" : "",
                          i == 0 ? "" : Number(dims[i]));
    }
  }

  // Declares the innermost coordinate, which may be negative, `whole` and `inside`.
  void PlaceRaggedStep() {
    std::string skew = "0";
    for (size_t axis = 0; const int64_t each : *section_.skews)
      StrAppend(&skew, " + c", axis++, " * ", Number(each));
    SubstituteAndAppend(&out_, R"(const i64 c$0 = aligned - (($1) & (kWidth - 1));
const bool whole = c$0 >= 0 && c$0 + kWidth <= $2;
const auto inside = [&](int v) { return whole || (u64)(c$0 + v) < (u64)$2; };
)",
                        loop_.dims.size() - 1, skew, Number(loop_.dims.back()));
  }

  // Starts a statement for each neighbour that exists.
  std::string EachNeighbour() const {
    return StrCat(kEachNeighbour, section_.skews ? "if (inside(v)) " : "");
  }

  // What an operand in kIndexSlot has for coordinates of 0.
  std::string FirstIndex(size_t number) {
    const auto& [slot, offset, terms] = loop_.operands[number].address;
    const int64_t bytes = SizeOf(loop_.operands[number].dtype);
    std::string index = Number(offset / bytes);
    for (size_t i = 0; i < terms.size(); ++i) {
      const std::string argument = StrCat(prefix_, "p", number, "_", i);
      text_.Pointer("const i64", argument, ArgumentAt(terms[i].argument));
      StrAppend(&index, " + *", argument, " * ", Number(terms[i].stride / bytes));
    }
    return index;
  }

  // The address of an operand's first element at the current coordinates, or that index.
  std::string Pointer(size_t number) {
    std::string& pointer = pointers_[number];
    if (pointer.empty()) pointer = DeclarePointer(number);
    return pointer;
  }

  std::string DeclarePointer(size_t number) {
    const View& operand = loop_.operands[number];
    const char* type = StoredName(operand.dtype);
    const bool in_team = operand.address.slot == kTeamSlot;
    std::string pointer = StrCat(prefix_, "p", number);
    if (in_team) {
      pointer = StrCat("(", type, "*)(team_memory + ", Number(operand.address.offset), ")");
    } else if (operand.address.slot == kIndexSlot) {
      pointer = FirstIndex(number);
    } else {
      text_.Pointer(type, pointer, operand.address);
    }
    for (size_t axis = in_team ? 1 : 0; axis < loop_.dims.size(); ++axis) {
      const int64_t stride = operand.strides[axis];
      if (stride != 0) StrAppend(&pointer, " + c", axis, stride == 1 ? "" : " * " + Number(stride));
    }
    return StrCat("(", pointer, ")");
  }

  std::string PackOf(size_t number) const {
    return StrCat("Pack<", StoredName(loop_.operands[number].dtype), ", kWidth>");
  }

  void Declare(const VectorInstruction& access) {
    SubstituteAndAppend(&out_, "$0 x$1;\n", PackOf(access.immediate), access.immediate);
  }

  // $0 is the register side, and $1 is the memory side. `whole` moves a Pack.
  void Move(size_t number, std::string_view assignment, std::string_view whole) {
    const View& operand = loop_.operands[number];
    const std::string name = StrCat("x", number);
    const bool may_be_whole =
        section_.width > 1 && MovesWhole(operand, section_.width, section_.skews);
    if (may_be_whole) {
      if (section_.skews) out_ += "if (whole) ";
      SubstituteAndAppend(&out_, whole, name, StrCat("*(", PackOf(number), "*)", Pointer(number)));
      if (!section_.skews) return;
      out_ += "else {\n";
    }
    out_ += EachNeighbour();
    SubstituteAndAppend(&out_, assignment, name + ".at[v]", Element(number));
    if (may_be_whole) out_ += "}\n";
  }

  // Neighbour v of an operand.
  std::string Element(size_t number) {
    const View& operand = loop_.operands[number];
    const std::string first = Pointer(number);
    const int64_t stride = section_.width > 1 ? operand.strides.back() : 0;
    const std::string offset = stride == 0 ? "0" : StrCat("v * ", Number(stride));
    return operand.address.slot == kIndexSlot
               ? StrCat("(", StoredName(operand.dtype), ")(", first, " + ", offset, ")")
               : StrCat(first, "[", offset, "]");
  }

  void Load(const VectorInstruction& load) {
    Declare(load);
    const auto access =
        std::ranges::find(loop_.accesses, static_cast<int32_t>(load.immediate), &Access::operand);
    if (access == loop_.accesses.end()) return Move(load.immediate, "$0 = $1;\n", "$0 = $1;\n");
    StrAppend(&out_, EachNeighbour(), "x", load.immediate, ".at[v] =");
    for (const Access::Piece& piece : access->pieces) {
      for (const char* joint = "\n"; const auto [index, length] : piece.bounds) {
        StrAppend(&out_, std::exchange(joint, " && "), "(u64)", Element(index));
        StrAppend(&out_, " < (u64)", Number(length));
      }
      StrAppend(&out_, " ? ", Element(piece.operand), " :");
    }
    StrAppend(&out_, " ", Element(load.immediate), ";\n");
  }
  void NameTable(const VectorInstruction& lookup) {
    SubstituteAndAppend(&out_, "const $0* const x$1 = $2;\n", StoredName(lookup.memory),
                        lookup.immediate, Pointer(lookup.immediate));
  }
  void Store(const VectorInstruction& store) {
    const bool in_team = loop_.operands[store.immediate].address.slot == kTeamSlot;
    Move(store.immediate, "$1 = $0;\n", in_team ? "$1 = $0;\n" : "StorePack($1, $0);\n");
  }

  void StartTotals(const VectorInstruction& reduction) {
    SubstituteAndAppend(&out_,
                        "Pack<$0, kTotals> x$1;\n"
                        "#pragma unroll\nfor (int v = 0; v < kTotals; ++v) x$1.at[v] = $2;\n",
                        StoredName(reduction.lane), reduction.immediate,
                        Literal(reduction.lane, IdentityOf(reduction.opcode, reduction.lane)));
  }

  // What a reduction writes is dense over the kept axes.
  void FinishTotals(const VectorInstruction& reduction) {
    const std::string pointer = Pointer(reduction.immediate);
    SubstituteAndAppend(&out_,
                        "#pragma unroll\nfor (int v = 0; v < kTotals; ++v) {\n"
                        "const auto total = Fold<$0>(x$1.at[v], low, high);\n"
                        "if (active && rank == 0) $2[part * $3 * kTotals + v] = total;\n}\n",
                        FoldName(reduction.opcode), reduction.immediate, pointer,
                        Number(section_.items()));
  }

  const Section& section_;
  const LoopNest& loop_;
  const std::string& prefix_;
  KernelText& text_;
  std::string out_;
  HashMap<size_t, std::string> pointers_;  // By operand.
  int numbers_ = 0;
};

}  // namespace

Section::Section(LoopNest body, const std::vector<bool>& is_folded)
    : loop(std::move(body)), folds_innermost(is_folded.back()) {
  DropUnusedOperands(loop);
  ChooseWidth(*this);
  const int64_t lead = skews && std::ranges::count(*skews, 0) < std::ssize(*skews) ? width - 1 : 0;
  for (size_t axis = 0; axis < loop.dims.size(); ++axis) {
    const int64_t size = loop.dims[axis];
    (is_folded[axis] ? folded_axes : kept_axes).push_back(axis);
    (is_folded[axis] ? folded_dims : kept_dims)
        .push_back(axis + 1 == loop.dims.size() ? DivideRoundingUp(lead + size, width) : size);
  }
}

std::string WriteSection(const Section& section, const std::string& prefix, KernelText& text) {
  return Writer(section, prefix, text).Write();
}

}  // namespace lull::kernels::cuda
