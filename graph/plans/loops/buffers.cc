#include "graph/plans/loops/buffers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/backends.h"

namespace lull::graph {
namespace {

using kernels::BackendOf;
using kernels::Buffer;

// A loop with a test may stop long before its count, so its stacks start with this many rows.
constexpr int64_t kFirstRows = 16;

Buffer AllocateOn(DeviceIndex device, int64_t bytes) {
  return BackendOf(device).Allocate(device, bytes);
}

void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at, int64_t bytes) {
  if (bytes > 0) BackendOf(to.device()).Copy(to, to_at, from, from_at, bytes);
}

void ZeroFrom(const Buffer& buffer, int64_t first) {
  if (first < buffer.bytes()) BackendOf(buffer.device()).ZeroFrom(buffer, first);
}

}  // namespace

Buffer CopyOfRange(const Buffer& buffer, int64_t first, int64_t bytes) {
  Buffer copy = AllocateOn(buffer.device(), bytes);
  const int64_t present = std::clamp<int64_t>(buffer.bytes() - first, 0, bytes);
  Copy(copy, 0, buffer, first, present);
  ZeroFrom(copy, present);
  return copy;
}

LoopShape::LoopShape(const Program& body)
    : signature(*body.loop),
      input_bytes(body.overwritable.size()),
      output_devices(body.output_devices),
      is_read(signature.states, signature.has_test) {
  for (Id id = 0; id < body.size(); ++id) {
    const int32_t input = body.instructions[id].input;
    if (input != kNone && input < signature.states + signature.items)
      input_bytes[input] = body.TypeOf(id).bytes();
  }
  for (const Id output : body.outputs) output_bytes.push_back(body.TypeOf(output).bytes());
  const auto note_read = [&](Id id) {
    const int32_t input = body.instructions[id].input;
    if (input != kNone && input < signature.states) is_read[input] = true;
  };
  for (Id id = 0; id < body.size(); ++id) std::ranges::for_each(body.OperandsOf(id), note_read);
  std::ranges::for_each(body.outputs, note_read);
}

LoopBuffers::LoopBuffers(const LoopShape& shape, std::span<const Buffer> given, int64_t count,
                         int64_t rows)
    : inputs(given.begin(), given.end()),
      shape_(shape),
      count_(count),
      capacity_(shape.signature.has_test ? std::min(count, kFirstRows) : count) {
  const LoopSignature& signature = shape.signature;
  for (int32_t i = signature.states; i < signature.states + signature.items; ++i) {
    const int64_t bytes = count * shape.input_bytes[i];
    if (inputs[i].bytes() < bytes) inputs[i] = CopyOfRange(inputs[i], 0, bytes);
  }
  for (int32_t i = 0; i < signature.stacks; ++i) {
    stacks.push_back(AllocateOn(shape.output_devices[signature.states + i],
                                BytesFor(i, i < signature.padded ? rows : capacity_)));
  }
}

void LoopBuffers::Own(int32_t state) {
  Buffer& own = inputs[state];
  if (count_ == 0 && !own.borrowed()) return;
  own = count_ == 0 || shape_.is_read[state] ? CopyOfRange(own, 0, own.bytes())
                                             : AllocateOn(own.device(), own.bytes());
}

int64_t LoopBuffers::BytesFor(size_t stack, int64_t rows) const {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(rows, RowBytes(stack), &bytes)) {
    throw MemoryError("a loop's rows need more than 2^63 bytes");
  }
  return bytes;
}

bool LoopBuffers::Grow() {
  capacity_ = std::min(count_, 2 * capacity_);
  for (size_t i = shape_.signature.padded; i < stacks.size(); ++i) {
    stacks[i] = CopyOfRange(stacks[i], 0, BytesFor(i, capacity_));
  }
  return true;
}

void LoopBuffers::SetRow(size_t stack, int64_t row, const Buffer& value) const {
  Copy(stacks[stack], row * RowBytes(stack), value, 0, RowBytes(stack));
}

std::vector<Buffer> LoopBuffers::Finish(int64_t iterations) && {
  std::vector<Buffer> results = std::move(inputs);
  results.resize(shape_.signature.states);
  for (size_t i = 0; i < stacks.size(); ++i) {
    ZeroFrom(results.emplace_back(std::move(stacks[i])), iterations * RowBytes(i));
  }
  std::memcpy(results.emplace_back(sizeof iterations).data(), &iterations, sizeof iterations);
  return results;
}

}  // namespace lull::graph
