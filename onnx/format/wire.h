// The wire format of protocol buffers. Their library would keep a second copy of each weight, and
// load fifty more libraries; here a weight goes from the file to its own memory.
#pragma once

#include <cstdint>
#include <streambuf>
#include <string>
#include <string_view>

#include "onnx/format/basics.h"

namespace lull::onnx::detail {

// The fields of one message, in turn. What is wrong with them is a FileError.
class Fields {
 public:
  Fields(std::streambuf& in, int64_t bytes) : in_(in), left_(bytes) {}

  // The next one's number, or 0 at the end. What was not read of the last is skipped.
  int Next();

  int64_t Integer();
  float Float();
  std::string String();
  // It must be read to its end.
  Fields Message();
  // These take a repeated field, packed or not.
  void AppendTo(Ints& integers);
  // The bytes of a string, or of floats, which ReadBytes then gives.
  int64_t size() const { return unread_; }
  void ReadBytes(void* to);

 private:
  enum Type : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

  uint64_t Varint(int64_t& budget);
  void Expect(Type type) const;

  std::streambuf& in_;
  int64_t left_, unread_ = 0;  // After this field, and of it.
  int number_ = 0;
  Type type_ = kVarint;
  uint64_t varint_ = 0;
};

// A message that is being written.
class Encoder {
 public:
  Encoder& Integer(int field, int64_t value);
  Encoder& Float(int field, float value);
  Encoder& String(int field, std::string_view text);
  Encoder& Message(int field, const Encoder& inner) { return String(field, inner.bytes()); }
  // For a field whose bytes the caller writes after these.
  Encoder& Header(int field, int64_t size);

  const std::string& bytes() const { return bytes_; }

 private:
  void Varint(uint64_t value);

  std::string bytes_;
};

}  // namespace lull::onnx::detail
