#include <algorithm>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/fusibility.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// With fewer values, a check's own copy of them costs less than another kernel.
constexpr int64_t kMinValuesCheckedAside = 4096;
// With fewer elements, a kernel's start costs more than its work, and a loop's more than another's.
constexpr int64_t kMinRewrittenSize = 48;
// Bounds the recursion of SliceOfSum.
constexpr int kMaxTerms = 16;

// Over the whole base, a loop adds it in the same pass as its neighbours. In place, only the slice
// would be touched, so that must be most of the base.
bool AddsToLargeSlice(const Program& program, Id id) {
  const int64_t size = program.TypeOf(id).size();
  return program.instructions[id].op == Op::kAddToSlice && program.Attr<Strided>(id).step == 1 &&
         MovesInLoop(program.TypeOf(id).shape) &&
         2 * program.TypeOf(program.OperandsOf(id)[1]).size() >= size;
}

// A lookup needs a dense table, and a copy of a strided one could be far larger than the result.
bool TakesElements(const Program& program, Id id) {
  if (program.instructions[id].op != Op::kTake) return false;
  const Id table = program.OperandsOf(id)[0];
  const Shape& shape = program.TypeOf(id).shape;
  const int64_t size = program.TypeOf(id).size(), table_size = program.TypeOf(table).size();
  Id stored = table;
  while (program.instructions[stored].op == Op::kReshape) stored = program.OperandsOf(stored)[0];
  const bool is_dense = program.RulesAt(stored).kind != OpKind::kView &&
                        program.instructions[stored].op != Op::kFill &&
                        program.instructions[stored].op != Op::kIota;
  return size >= kMinRewrittenSize && table_size > 0 && (is_dense || table_size <= 2 * size) &&
         kernels::Product(Part(shape, program.Attr<TakeAxes>(id).axis + 1, shape.rank())) == 1;
}

bool IsLargeCheck(const Program& program, Id id) {
  return program.instructions[id].op == Op::kCheck &&
         program.TypeOf(id).size() >= kMinValuesCheckedAside &&
         program.TypeOf(id).shape == program.TypeOf(program.OperandsOf(id)[1]).shape;
}

// A pool's kernel has a lane for each channel. With few, a loop over strided slices fills its
// vectors. A signal often comes with its channels outermost, and that loop spares it two
// transposes.
bool PoolsBySlices(const Program& program, Id id) {
  const Op op = program.instructions[id].op;
  if (op != Op::kSumPool && op != Op::kMaxPool) return false;
  constexpr int64_t kMaxChannels = 8, kMaxWindow = 16, kMinWidth = 16;
  const auto [down, across] = program.Attr<Window>(id);
  const Shape& shape = program.TypeOf(id).shape;
  const auto is_inside = [&](const kernels::Slide& slide, int axis) {
    const int64_t reach = (shape[axis] - 1) * slide.stride + (slide.size - 1) * slide.dilation;
    return slide.stride > 0 && slide.padding == 0 &&
           reach < program.TypeOf(program.OperandsOf(id)[0]).shape[axis];
  };
  const bool is_signal = program.TypeOf(program.OperandsOf(id)[0]).shape[2] == 1;
  return (shape[1] <= kMaxChannels || is_signal) && shape[3] >= kMinWidth && is_inside(down, 2) &&
         is_inside(across, 3) && down.size * across.size <= kMaxWindow &&
         program.OperandsOf(id).front() == program.OperandsOf(id).back();
}

Value PoolOfSlices(Op op, Value x, Window window, const Shape& shape) {
  const auto slice = [&](Value whole, int axis, int64_t i) {
    const kernels::Slide& slide = window[axis - 2];
    return Emit(Op::kSlice, {WithSize(whole.shape(), axis, shape[axis]), x.dtype()}, {whole},
                Strided(axis, slide.stride), ConstantArgument(x.program(), i * slide.dilation));
  };
  Value total;
  for (int64_t row = 0; row < window.down.size; ++row) {
    for (int64_t column = 0; column < window.across.size; ++column) {
      const Value part = slice(slice(x, 2, row), 3, column);
      total = total ? Emit(op == Op::kSumPool ? Op::kAdd : Op::kMaximum, {total, part}) : part;
    }
  }
  return total + 0.0;  // A zero comes out positive.
}

// A gradient starts from -0, for what was not selected, and ends by adding 0. Returns the scatter
// of such a sum, or kNone.
Id ScatterBehindZero(const Program& program, Id id, std::span<const int32_t> uses) {
  const auto is_fill = [&](Id x, double number) {
    while (program.instructions[x].op == Op::kReshape) x = program.OperandsOf(x)[0];
    return program.instructions[x].op == Op::kFill &&
           program.ConstantOf(x) == kernels::ElementBits(program.TypeOf(x).dtype, number);
  };
  if (program.instructions[id].op != Op::kAdd || program.TypeOf(id).size() < kMinRewrittenSize ||
      !is_fill(program.OperandsOf(id)[1], 0))
    return kNone;
  Id x = program.OperandsOf(id)[0];
  if (program.TypeOf(x) != program.TypeOf(id)) return kNone;
  while (uses[x] == 1 && program.instructions[x].op == Op::kReshape) x = program.OperandsOf(x)[0];
  return uses[x] == 1 && program.instructions[x].op == Op::kScatterAdd &&
                 is_fill(program.OperandsOf(x)[0], -0.0)
             ? x
             : kNone;
}

// In the shape of the indices, so that it shares their loop.
Value LookUpFor(Value table, Value indices, const Type& type, int axis) {
  const int64_t rows = kernels::Product(Part(type.shape, 0, axis)), size = table.type().size();
  Program& program = table.program();
  Value places = indices;
  if (rows > 1) {
    const Value starts = Emit(Op::kSlice, {{rows, 1}, i64}, {Iota(program, {size, 1})},
                              Strided(0, size / rows), ConstantArgument(program, 0));
    places = starts + ReshapeTo(indices, {indices.type().size()});
  }
  return Emit(Op::kLookUp, {places.shape(), type.dtype}, {Reshaped(table, {size}), places});
}

// The check only reports, and the values go on in a loop, with zeros for the flagged ones.
Value CheckAside(Value values, Value flags, CheckTag tag) {
  Value reported = values;
  if (values.op() == Op::kWhere && values[0].id() == flags.id() &&
      values[1].type() == values.type()) {
    reported = values[1];
    values = values[2];
  }
  tag.only_reports = true;
  Emit(Op::kCheck, {reported, flags}, tag);
  return Where(flags, values.Constant(0), values);
}

class MovementRewriter {
 public:
  explicit MovementRewriter(const Program& program)
      : program_(program),
        copy_(program),
        uses_(CountUses(program)),
        // A collective waits for a check by taking its values.
        checks_aside_(std::ranges::count(program.instructions, Op::kCollective, &Instruction::op) ==
                      0) {}

  Program Run() && {
    for (Id id = 0; id < program_.size(); ++id) {
      copy_.result.build.appending = program_.instructions[id].from;
      const Value y = Replace(id);
      y ? void(copy_.renamed[id] = y.id()) : copy_.Keep(id);
      terms_.resize(copy_.result.size());
      if (uses_[id] > 1) terms_[copy_.renamed[id]] = 0;
    }
    copy_.result.build.appending = {};
    return Simplify(std::move(copy_).Finish());
  }

 private:
  Value Replace(Id id) {
    const Instruction& instruction = program_.instructions[id];
    const Type& type = program_.TypeOf(id);
    const auto x = [&](int i) {
      return Value(copy_.result, copy_.renamed[program_.OperandsOf(id)[i]]);
    };
    if (AddsToLargeSlice(program_, id)) {
      // Adding -0 changes nothing, not even a zero's sign.
      return Sum(x(0), Emit(Op::kPad, type, {x(1), x(1).Constant(-0.0)}, instruction.attribute,
                            instruction.argument));
    }
    if (instruction.op == Op::kSlice && terms_[x(0).id()] > 0) return SliceOfSum(id, x(0));
    if (TakesElements(program_, id))
      return Reshaped(LookUpFor(x(0), x(1), type, program_.Attr<TakeAxes>(id).axis), type.shape);
    if (PoolsBySlices(program_, id))
      return PoolOfSlices(instruction.op, x(0), program_.Attr<Window>(id), type.shape);
    if (const Id scatter = ScatterBehindZero(program_, id, uses_); scatter != kNone) {
      const Value y(copy_.result, copy_.renamed[scatter]);
      return ReshapeTo(
          Emit(Op::kScatterAdd, {Fill(copy_.result, y.type(), 0), y[1], y[2]}, y.attribute()),
          type.shape);
    }
    if (checks_aside_ && IsLargeCheck(program_, id))
      return CheckAside(x(0), x(1), program_.Attr<CheckTag>(id));
    if (instruction.op == Op::kReshape && x(0).op() == Op::kReshape && x(0)[0].op() == Op::kLookUp)
      return Reshaped(x(0), type.shape);
    return {};
  }

  Value Sum(Value base, Value padded) {
    const Value sum = base + padded;
    terms_.resize(copy_.result.size());
    terms_[sum.id()] = terms_[base.id()] < kMaxTerms ? terms_[base.id()] + 1 : 1;
    if (terms_[sum.id()] == 1) terms_[base.id()] = 0;
    return sum;
  }

  // The gradient for a padded array is a slice of such a sum. Slices of its terms spare its
  // margins, and a copy.
  Value SliceOfSum(Id slice, Value x) {
    const Instruction& instruction = program_.instructions[slice];
    const auto of = [&](Value whole) {
      return Emit(Op::kSlice, program_.TypeOf(slice), {whole}, instruction.attribute,
                  instruction.argument);
    };
    if (terms_[x.id()] == 0) return of(x);
    const Value base = SliceOfSum(slice, x[0]);
    return Sum(base, of(x[1]));
  }

  const Program& program_;
  Rewrite copy_;
  const std::vector<int32_t> uses_;
  const bool checks_aside_;
  std::vector<int> terms_;  // For a sum of pads that is used once: how many it has.
};

}  // namespace

Program MovementToLoops(Program program) {
  const std::vector<int32_t> uses = CountUses(program);
  for (Id id = 0; id < program.size(); ++id) {
    if (AddsToLargeSlice(program, id) || TakesElements(program, id) || IsLargeCheck(program, id) ||
        PoolsBySlices(program, id) || ScatterBehindZero(program, id, uses) != kNone)
      return MovementRewriter(program).Run();
  }
  return program;
}

}  // namespace lull::graph
