#include "onnx/format/wire.h"

#include <ios>
#include <utility>

namespace lull::onnx::detail {
namespace {

[[noreturn]] void FailAsCutOff() { Fail<FileError>("it is cut off or damaged"); }

}  // namespace

int Fields::Next() {
  // A seek drops the buffer.
  for (; unread_ > 0 && unread_ < 4096; --unread_) in_.sbumpc();
  if (unread_ > 0) in_.pubseekoff(std::exchange(unread_, 0), std::ios::cur);
  if (left_ == 0) return 0;
  const uint64_t tag = Varint(left_);
  if (tag >> 3 == 0 || tag >> 32 != 0) FailAsCutOff();
  type_ = static_cast<Type>(tag & 7);
  uint64_t size = 0;
  switch (type_) {
    case kVarint: varint_ = Varint(left_); break;
    case kFixed64: size = 8; break;
    case kFixed32: size = 4; break;
    case kSized: size = Varint(left_); break;
    default: FailAsCutOff();
  }
  if (std::cmp_greater(size, left_)) FailAsCutOff();
  left_ -= unread_ = static_cast<int64_t>(size);
  return number_ = static_cast<int>(tag >> 3);
}

int64_t Fields::Integer() {
  Expect(kVarint);
  return static_cast<int64_t>(varint_);
}

float Fields::Float() {
  Expect(kFixed32);
  float value = 0;
  ReadBytes(&value);
  return value;
}

std::string Fields::String() {
  Expect(kSized);
  std::string text(unread_, '\0');
  ReadBytes(text.data());
  return text;
}

Fields Fields::Message() {
  Expect(kSized);
  return {in_, std::exchange(unread_, 0)};
}

void Fields::AppendTo(Ints& integers) {
  if (type_ != kSized) return integers.push_back(Integer());
  while (unread_ > 0) integers.push_back(static_cast<int64_t>(Varint(unread_)));
}

void Fields::ReadBytes(void* to) {
  if (in_.sgetn(static_cast<char*>(to), unread_) != unread_) FailAsCutOff();
  unread_ = 0;
}

uint64_t Fields::Varint(int64_t& budget) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && budget-- > 0; shift += 7) {
    const int byte = in_.sbumpc();
    if (byte < 0) break;
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  FailAsCutOff();
}

void Fields::Expect(Type type) const {
  if (type_ != type) Fail<FileError>("it is damaged: field ", number_, " is of the wrong kind");
}

Encoder& Encoder::Integer(int field, int64_t value) {
  Varint(field << 3);
  Varint(value);
  return *this;
}

Encoder& Encoder::Float(int field, float value) {
  Varint(field << 3 | 5);
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

Encoder& Encoder::String(int field, std::string_view text) {
  Header(field, std::ssize(text)).bytes_ += text;
  return *this;
}

Encoder& Encoder::Header(int field, int64_t size) {
  Varint(field << 3 | 2);
  Varint(size);
  return *this;
}

void Encoder::Varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
}

}  // namespace lull::onnx::detail
