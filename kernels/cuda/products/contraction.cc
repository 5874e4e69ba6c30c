#include "kernels/cuda/products/contraction.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/cuda/arrays.h"
#include "kernels/cuda/products/gemm.h"
#include "kernels/ir/contraction.h"
#include "kernels/ir/vector_math.h"
#include "kernels/memory/hash_map.h"

namespace lull::kernels::cuda {
namespace {

// A loop's code with equal instructions merged, in which a formula can then be looked up.
class Formulas {
 public:
  explicit Formulas(const VectorCode& code) : code_(code) {
    std::vector<Register> first(code.size());
    for (Register at = 0; at < std::ssize(code); ++at) {
      Rename(code_[at], first);
      first[at] = registers_.try_emplace(code_[at], at).first->second;
    }
  }

  const VectorCode& code() const { return code_; }

  // The register that has that function of the operands' loads, or kNoRegister.
  Register Find(absl::FunctionRef<Vector(VectorCode&)> formula) const {
    VectorCode pattern;
    const Register result = formula(pattern).id;
    std::vector<Register> found;
    for (VectorInstruction instruction : pattern) {
      Rename(instruction, found);
      const auto entry = registers_.find(instruction);
      if (entry == registers_.end()) return kNoRegister;
      found.push_back(entry->second);
    }
    return found[result];
  }

 private:
  static void Rename(VectorInstruction& instruction, const std::vector<Register>& names) {
    for (Register& source : instruction.sources) {
      if (source != kNoRegister) source = names[source];
    }
  }

  VectorCode code_;
  HashMap<VectorInstruction, Register> registers_;
};

// The steps that a library takes over.
struct Head {
  int sums;  // The loop's operands.
  std::optional<int> bias;
  DType dtype;
  bool relu;
  Register result = kNoRegister;
};

DType FactorTypeOf(const Contraction& contraction) {
  if (const auto* matmul = std::get_if<MatmulKernel>(&contraction.product)) return matmul->a.dtype;
  const auto& convolution = std::get<ConvolutionKernel>(contraction.product);
  return convolution.types[(convolution.result + 1) % 3];
}

// The operand's strides over the rows and columns of the sums, if it has one element for each of
// their columns, or for each row of a single matmul.
std::optional<Dims> BiasStrides(const Contraction& contraction, int operand, int sums_operand) {
  const LoopNest& loop = contraction.epilogue.loops[0];
  const View &bias = loop.operands[operand], &sums = loop.operands[sums_operand];
  const auto is_read_in_pieces = [&](const Access& access) { return access.operand == operand; };
  if (bias.address.slot == kIndexSlot || std::ranges::any_of(loop.accesses, is_read_in_pieces))
    return std::nullopt;
  const auto [rows, columns] = SizesOf(contraction);
  const auto* matmul = std::get_if<MatmulKernel>(&contraction.product);
  bool by_columns = true, by_rows = matmul != nullptr && matmul->m == rows;
  int64_t last_row = 0, last_column = 0;
  for (size_t axis = 0; axis < loop.dims.size(); ++axis) {
    const int64_t stride = sums.strides[axis];
    if (loop.dims[axis] == 1) continue;
    if (stride < 0) return std::nullopt;
    const int64_t down = stride % columns == 0 ? stride / columns : 0,
                  across = down > 0 ? 0 : stride;
    by_columns &= bias.strides[axis] == across;
    by_rows &= bias.strides[axis] == down;
    last_row += (loop.dims[axis] - 1) * down;
    last_column += (loop.dims[axis] - 1) * across;
  }
  if (last_column != columns - 1) return std::nullopt;
  if (by_columns) return Dims{0, 1};
  return by_rows && last_row == rows - 1 ? std::optional(Dims{1, 0}) : std::nullopt;
}

// Its result, from the loop's own operands. The library's bias has the result's type.
Register FindResult(const Head& head, const LoopNest& loop, const Formulas& formulas) {
  const DType sums = loop.operands[head.sums].dtype;
  return formulas.Find([&](VectorCode& code) {
    Vector value = Load(code, sums, head.sums);
    if (head.bias) {
      const DType stored = loop.operands[*head.bias].dtype;
      const Vector bias = Load(code, stored, *head.bias);
      value = value + (stored == head.dtype ? bias : Cast(bias, stored, head.dtype));
    }
    if (head.dtype != sums) value = RoundTo(value, head.dtype);
    return head.relu ? Apply(Opcode::kMax, value.Constant(0), value) : value;
  });
}

// Whether the loop reads the sums only on its way to the head's result.
bool NeedsOnlyResult(const Head& head, VectorCode code) {
  code[head.result] = {.opcode = Opcode::kConstant, .lane = LaneOf(head.dtype)};
  return std::ranges::none_of(Pruned(code), [&](const VectorInstruction& instruction) {
    return HasOperand(instruction.opcode) && std::cmp_equal(instruction.immediate, head.sums);
  });
}

// The operand of the first loop that has the sums from their start, if nothing else reads them.
std::optional<int> SumsOperandOf(const FusedKernel& kernel, int32_t slot) {
  const auto has_sums = [&](const View& operand) { return operand.address.slot == slot; };
  int64_t count = 0;
  for (const LoopNest& loop : kernel.loops) count += std::ranges::count_if(loop.operands, has_sums);
  const LoopNest& loop = kernel.loops[0];
  const auto sums =
      static_cast<int>(std::ranges::find_if(loop.operands, has_sums) - loop.operands.begin());
  const auto has_piece = [&](const Access& access) {
    return access.operand == sums ||
           std::ranges::count(access.pieces, sums, &Access::Piece::operand) > 0;
  };
  const bool is_alone = count == 1 && sums < std::ssize(loop.operands) &&
                        loop.operands[sums].address == Address{slot} &&
                        std::ranges::count(kernel.local_slots, slot) > 0 &&
                        std::ranges::none_of(loop.accesses, has_piece);
  return is_alone ? std::optional(sums) : std::nullopt;
}

// The longest one. cuDNN gains only by rounding, since its other steps would narrow the choice of
// engines, mostly to those that compile first.
std::optional<Head> HeadOf(const Contraction& contraction) {
  const View whole = SumsOf(contraction);
  const DType factors = FactorTypeOf(contraction);
  const bool is_matmul = std::holds_alternative<MatmulKernel>(contraction.product);
  const std::optional<int> sums = SumsOperandOf(contraction.epilogue, whole.address.slot);
  if (!sums) return std::nullopt;
  const LoopNest& loop = contraction.epilogue.loops[0];
  const Formulas formulas(loop.code);
  std::vector<std::optional<int>> biases;
  for (int i = 0; i < std::ssize(loop.operands) && whole.dtype == LaneOf(factors); ++i) {
    if (i != sums && BiasStrides(contraction, i, *sums)) biases.emplace_back(i);
  }
  biases.emplace_back();
  for (const DType dtype : {factors, whole.dtype}) {
    for (const std::optional<int> bias : biases) {
      for (const bool relu : {true, false}) {
        Head head{*sums, bias, dtype, relu};
        if (dtype == whole.dtype && !bias && !(is_matmul && relu)) continue;
        head.result = FindResult(head, loop, formulas);
        if (head.result != kNoRegister && NeedsOnlyResult(head, formulas.code())) return head;
      }
    }
  }
  return std::nullopt;
}

// Removes a store of that operand's load into an array that lies as the operand does, and returns
// where that is.
std::optional<Address> TakePlainStore(FusedKernel& kernel, int operand, int64_t size) {
  LoopNest& loop = kernel.loops[0];
  const View& from = loop.operands[operand];
  if (Product(loop.dims) != size || std::ranges::count(from.strides, 0) > 0) return std::nullopt;
  for (size_t at = 0; at < loop.code.size(); ++at) {
    const VectorInstruction& store = loop.code[at];
    if (store.opcode != Opcode::kStore) continue;
    const VectorInstruction& value = loop.code[store.sources[0]];
    const View& to = loop.operands[store.immediate];
    if (value.opcode != Opcode::kLoad || std::cmp_not_equal(value.immediate, operand) ||
        to.dtype != from.dtype || to.strides != from.strides ||
        std::ranges::count(kernel.local_slots, to.address.slot) > 0)
      continue;
    loop.code[at] = {.opcode = Opcode::kConstant, .lane = store.lane};
    loop.code = Pruned(loop.code);
    return to.address;
  }
  return std::nullopt;
}

Epilogue EpilogueOf(const Head& head, const Contraction& contraction, Lowering& out) {
  if (!head.bias) return {.relu = head.relu};
  const View& stored = contraction.epilogue.loops[0].operands[*head.bias];
  View bias{stored.address, head.dtype, BiasStrides(contraction, *head.bias, head.sums).value()};
  if (stored.dtype != head.dtype) {
    const auto [rows, columns] = SizesOf(contraction);
    const int64_t count = bias.strides[0] == 0 ? columns : rows;
    bias.address = out.Scratch(count * SizeOf(head.dtype));
    LowerCopy({count}, {stored.address, stored.dtype, {1}}, {bias.address, head.dtype, {1}}, out);
  }
  return {bias, head.relu};
}

}  // namespace

bool SuitsLibrary(const Contraction& contraction) {
  const auto* matmul = std::get_if<MatmulKernel>(&contraction.product);
  return (matmul == nullptr || (!matmul->quantized && matmul->a.dtype == matmul->b.dtype)) &&
         HeadOf(contraction).has_value();
}

void Lower(const ContractionKernel& kernel, Lowering& out) {
  Contraction contraction = kernel.contractions[0];
  const Head head = HeadOf(contraction).value();
  const auto [rows, columns] = SizesOf(contraction);
  auto* const matmul = std::get_if<MatmulKernel>(&contraction.product);
  FusedKernel& rest = contraction.epilogue;
  LoopNest& loop = rest.loops[0];
  std::erase(rest.local_slots, loop.operands[head.sums].address.slot);
  // A convolution's bias and relu stay in the loop, which then starts from rounded sums.
  const Epilogue epilogue = matmul != nullptr ? EpilogueOf(head, contraction, out) : Epilogue();
  const Formulas formulas(loop.code);
  const bool is_all_done = matmul != nullptr || (!head.bias && !head.relu);
  const Register done =
      is_all_done
          ? head.result
          : FindResult({head.sums, {}, loop.operands[head.sums].dtype, false}, loop, formulas);
  VectorCode load;
  Load(load, loop.operands[head.sums].dtype = head.dtype, head.sums);
  loop.code = formulas.code();
  loop.code[done] = load[0];
  loop.code = Pruned(loop.code);

  const std::optional<Address> stored = TakePlainStore(rest, head.sums, rows * columns);
  const Address result = stored ? *stored : out.Scratch(rows * columns * SizeOf(head.dtype));
  loop.operands[head.sums].address = result;
  if (matmul != nullptr) {
    std::tie(matmul->out, matmul->dtype) = std::pair(result, head.dtype);
    LowerMatmul(*matmul, epilogue, out);
  } else {
    auto& convolution = std::get<ConvolutionKernel>(contraction.product);
    convolution.parts[convolution.result] = result;
    convolution.dtype = convolution.types[convolution.result] = head.dtype;
    Lower(convolution, out);
  }
  if (loop.code.empty()) rest.loops.erase(rest.loops.begin());
  Lower(rest, out);
}

}  // namespace lull::kernels::cuda
