// The attribute of each op that has one. They are structure: a step that differs in one needs
// another plan.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "graph/base/shapes.h"
#include "kernels/ir/kernel.h"
#include "kernels/memory/buffer.h"
#include "lull/types.h"

namespace lull::graph {

struct Alias {
  bool is_watched = false;  // Tracked, whatever its operand is.
};

// What a placeholder stands for.
enum class Role : uint8_t {
  kLoopValue,
  kElementIndex,
  kSeedOffset,  // A vmap adds it to the seed of each draw. It is zero, but varies with the element.
  kCotangent,
  kSubgraphInput,
};

// The number of a result, of a body or of a barrier.
struct Number {
  int64_t value = 0;
};

// A Program names few devices, since an instruction runs where its users do. A transfer names
// both of its own, and a check, which may have no user, names its one.
struct Route {
  kernels::DeviceIndex from, to;
};

// Names an op that can fail, or a mark that will become one.
struct [[gnu::packed]] CheckTag {
  int32_t id = 0;  // The captured instruction that the failure is reported for.
  kernels::DeviceIndex device = kernels::kHost;
  uint8_t mapped_axes = 0;    // The axes that vmaps have added to a user's kernel.
  bool only_reports = false;  // Another instruction passes the values on.
};

// How derivative.h divides the operands.
struct DerivativeSpec {
  uint32_t ys = 0;
  uint32_t rules : 29 = 0;
  uint32_t clips : 1 = 0;       // A gradient's argument is the bound, as an f64.
  uint32_t keeps_tags : 1 = 0;  // Its results are tagged, as in cotangent.h.
  uint32_t is_seeded : 1 = 0;   // The seeds are the user's, and a zero leaves its element out.
};

struct VmapSpec {
  static constexpr int64_t kMaxCount = (int64_t{1} << 53) - 1;

  int64_t count : 54 = 0;
  int64_t placeholders : 10 = 0;  // It has some for each device that its body uses.
};

// How loop.h divides the operands.
struct LoopSpec {
  int64_t states : 27 = 0, items : 27 = 0;
  int64_t device : 8 = 0;  // Where the test runs.
  uint64_t has_test : 1 = 0, reverse : 1 = 0;
};

struct CastType {
  DType to;
};

struct Axis {
  int32_t axis = 0;
};

// Every step-th element of an axis, from a start that is an argument.
struct Strided {
  Strided() = default;
  constexpr Strided(int along, int64_t by) : axis(along), step(by) {}

  uint64_t axis : 4 = 0;
  int64_t step : 60 = 1;
};
static_assert(Shape::max_rank == 16 && kMaxElements == int64_t{1} << 59);

inline constexpr int64_t kMaxParts = int64_t{1} << 29;

// One of `count` equal slices of an axis.
struct EqualPart {
  EqualPart() = default;
  constexpr EqualPart(int along, int64_t which, int64_t of)
      : axis(along), index(which), count(of) {}

  uint64_t axis : 4 = 0, index : 30 = 0, count : 30 = 1;
};

// Along an axis, or against it.
struct [[gnu::packed]] Directed {
  int32_t axis = 0;
  bool reverse = false;

  Directed Reversed() const { return {axis, !reverse}; }
};

// The neighbouring axes that indices count through.
struct TakeAxes {
  int32_t axis = 0, count = 1;
};

struct [[gnu::packed]] Scatter {
  int32_t axis = 0;
  bool is_distinct = false;  // No index comes twice.
  // The places have an equal part for each entry of the indices' first axis, which names only
  // those.
  bool is_by_lines = false;
};

struct Matmul {
  DType dtype;  // The result's.
  bool transposes_b = false;
  bool tf32 = false;  // Whether a GPU may round f32 factors to 10 bits of mantissa.
};

struct Quantization {
  int32_t group = 0;
  uint8_t bits = 0;
  bool rounds = false;         // Whether a product may round its other operand.
  DType dtype = f32;           // A decoded weight's.
  bool is_transposed = false;  // In a product: whether the weights' rows are the result's columns.
};

// Which part of `product = matrix * dense` is the result.
struct SparseProduct {
  kernels::SparseKernel::Part result;
};

// The way of a convolution's window along each of its axes, and then zeros. Its weights give the
// sizes.
struct ConvolutionSteps {
  struct Along {
    int32_t stride, padding, dilation;
  };
  std::array<Along, 5> axes;
  int32_t tf32 = 0;  // As for a Matmul.
};

// A pool's.
struct Window {
  kernels::Slide& operator[](int axis) { return axis == 0 ? down : across; }
  const kernels::Slide& operator[](int axis) const { return axis == 0 ? down : across; }

  kernels::Slide down, across;
};

// Where a run of elements lies in a longer sequence. `{}` is a whole one.
struct Chunk {
  int64_t first, total;
};

// A vmap that runs in chunks gives each its part of one draw, so no number depends on the chunks.
struct [[gnu::packed]] Draw {
  Chunk chunk;  // It starts at a multiple of 4.
  kernels::Distribution distribution;
};

struct [[gnu::packed]] AttentionMode {
  Chunk draws;     // As for a Draw, but from any start.
  int64_t window;  // As for the kernel.
  bool causal, masked, drops;
  // Only the first keys count, and an operand gives their number. It is recorded only where no
  // transform can reach it.
  bool has_length;
  bool tf32;  // As for a Matmul.
};

struct LinalgMode {
  kernels::LinalgKernel::Mode mode;
};

enum class SpectrumPart : uint8_t {
  kEigenvalues,
  kEigenvectors,
  kSingularValues,
  kLeftVectors,
  kRightVectors,
};

// The first row and the number of rows that a part has in the packed result for an m by n matrix.
constexpr std::pair<int64_t, int64_t> RowsOfPart(SpectrumPart part, int64_t m, int64_t n,
                                                 int64_t packed_rows) {
  if (part == SpectrumPart::kRightVectors) return {m, n};
  if (part == SpectrumPart::kEigenvectors || part == SpectrumPart::kLeftVectors) return {0, m};
  return {packed_rows - 1, 1};
}

struct FourierMode {
  kernels::FourierKernel::Kind kind;
  int8_t axis;         // Of a complex transform's pairs, from the end.
  uint8_t root_count;  // How often it divides by the root of the length.
};

// Gathering and scattering go along axis 0.
struct Collective {
  using enum kernels::CollectiveKernel::Kind;

  kernels::CollectiveKernel::Kind kind;
  kernels::DeviceIndex device;
  bool in_derivative = false;
  bool follows_checks = false;
  int32_t root = 0;
};

// As a printed Program shows them.
std::string PrintAttribute(Alias alias);
std::string PrintAttribute(Role role);
std::string PrintAttribute(Number number);
std::string PrintAttribute(Route route);
std::string PrintAttribute(CheckTag check);
std::string PrintAttribute(DerivativeSpec derivative);
std::string PrintAttribute(VmapSpec vmap);
std::string PrintAttribute(LoopSpec loop);
std::string PrintAttribute(CastType cast);
std::string PrintAttribute(Axis axis);
std::string PrintAttribute(AxisSet axes);
std::string PrintAttribute(Order order);
std::string PrintAttribute(Strided slice);
std::string PrintAttribute(EqualPart part);
std::string PrintAttribute(Directed way);
std::string PrintAttribute(TakeAxes axes);
std::string PrintAttribute(Scatter scatter);
std::string PrintAttribute(Matmul matmul);
std::string PrintAttribute(Quantization quantization);
std::string PrintAttribute(SparseProduct product);
std::string PrintAttribute(const ConvolutionSteps& steps);
std::string PrintAttribute(const Window& window);
std::string PrintAttribute(const Draw& draw);
std::string PrintAttribute(const AttentionMode& mode);
std::string PrintAttribute(LinalgMode linalg);
std::string PrintAttribute(SpectrumPart part);
std::string PrintAttribute(FourierMode mode);
std::string PrintAttribute(Collective collective);

}  // namespace lull::graph
