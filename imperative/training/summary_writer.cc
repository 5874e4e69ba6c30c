// TensorBoard's event files: records with checksums, each an Event of TensorFlow's event.proto.
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <system_error>
#include <tuple>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "imperative/core/record.h"
#include "imperative/io/input_file.h"
#include "imperative/io/output_file.h"
#include "imperative/io/utf8.h"
#include "lull/distributed.h"
#include "lull/progress.h"

namespace lull {

using namespace internal;

namespace {

// Each is a field's number, times 8, plus its wire type.
constexpr char kEventTime = 1 * 8 + 1, kEventStep = 2 * 8, kEventVersion = 3 * 8 + 2,
               kEventSummary = 5 * 8 + 2, kSummaryValue = 1 * 8 + 2, kValueTag = 1 * 8 + 2,
               kValueFloat = 2 * 8 + 5;

std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}

std::string Delimited(char field, const std::string& bytes) {
  return field + Varint(bytes.size()) + bytes;
}

std::string WithChecksum(const std::string& bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + io::LittleEndian(std::rotr(crc, 15) + 0xa282ead8, 4);
}

double SecondsSince1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

class SummaryWriter::State {
 public:
  explicit State(const std::string& folder) {
    static constinit std::atomic<int64_t> count = 0;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) io::Reject(io::NameFile(folder), "cannot be made: ", error.message());
    // Processes in containers often have the same id, so the name may be taken.
    do {
      // TensorBoard reads a folder's files in the order of their names.
      path_ = std::filesystem::path(folder) /
              absl::StrCat("events.out.tfevents.", static_cast<int64_t>(SecondsSince1970()),
                           ".lull.", getpid(), ".", absl::Dec(count++, absl::kZeroPad6));
      file_.reset(std::fopen(path_.c_str(), "wbxe"));
    } while (file_ == nullptr && errno == EEXIST);
    if (file_ == nullptr) io::RejectWrite(path_, errno);
    Write(Delimited(kEventVersion, "brain.Event:2"));
  }

  void Write(const std::string& fields) {
    const std::string event =
        kEventTime + io::LittleEndian(std::bit_cast<uint64_t>(SecondsSince1970()), 8) + fields;
    const std::string record =
        WithChecksum(io::LittleEndian(event.size(), 8)) + WithChecksum(event);
    const std::lock_guard lock(mutex_);
    errno = ENOSPC;  // A short write sets none.
    if (pwrite(fileno(file_.get()), record.data(), record.size(), size_) != std::ssize(record)) {
      const int cause = errno;
      // A reader would stop at a part of a record.
      std::ignore = ftruncate(fileno(file_.get()), size_);
      io::RejectWrite(path_, cause);
    }
    size_ += std::ssize(record);
  }

 private:
  std::string path_;
  int64_t size_ = 0;
  std::mutex mutex_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

SummaryWriter::SummaryWriter(const std::string& folder, Location location) {
  const Call call("SummaryWriter", location);
  io::CheckPath(folder);
  if (distributed::rank() == 0) state_ = std::make_shared<State>(folder);
}

void SummaryWriter::add_scalar(const std::string& tag, double value, int64_t step,
                               Location location) const {
  const Call call("SummaryWriter::add_scalar", location);
  if (tag.empty() || !io::IsUtf8(tag)) Fail<ValueError>("the tag must be UTF-8, and not empty");
  if (state_ == nullptr) return;
  const std::string number =
      io::LittleEndian(std::bit_cast<uint32_t>(static_cast<float>(value)), 4);
  const std::string scalar = Delimited(kValueTag, tag) + kValueFloat + number;
  state_->Write(kEventStep + Varint(step) +
                Delimited(kEventSummary, Delimited(kSummaryValue, scalar)));
}

}  // namespace lull
