// The opcodes of protocols 2 to 5 that plain data needs. Python's pickletools describes them.
#include "imperative/io/pickle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace lull::internal::io {
namespace {

// A tensor takes about 40 opcodes, and 150 bytes.
constexpr int64_t kMaxPickleSteps = 4'000'000, kMaxPickleBytes = 100'000'000;
constexpr size_t kMaxNameBytes = 200;

enum PickleCode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNoneCode = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2,
  kTuple3,
  kNewTrue,
  kNewFalse,
  kLong1,
  kShortBinUnicode = 0x8c,
  kEmptySet = 0x8f,
  kAddItems,
  kFrozenSet,
  kStackGlobal = 0x93,
  kMemoize,
  kFrame,
};

// Of a little-endian integer. One beyond 128 bits, which only a generator's state has, is given as
// its bytes in hexadecimal.
std::string TextOfLong(std::string bytes) {
  __int128 value = 0;
  if (bytes.size() > sizeof value) return absl::BytesToHexString(bytes);
  bytes.resize(sizeof value, static_cast<int8_t>(bytes.back()) < 0 ? '\xff' : '\0');
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return absl::StrFormat("%d", absl::int128(value));
}

}  // namespace

Unpickler::Unpickler(std::string what, Source source, int64_t bytes,
                     std::function<bool(const std::string&)> is_known)
    : what_(std::move(what)),
      source_(std::move(source)),
      bytes_(bytes),
      is_known_(std::move(is_known)) {}

const Pickled& Unpickler::Next() {
  stack_.clear();
  memo_.clear();
  marks_.clear();
  for (uint8_t code = Unsigned(1); code != kStop; code = Unsigned(1)) {
    if (++steps_ > kMaxPickleSteps)
      Reject(what_, "has a pickle of over ", kMaxPickleSteps, " opcodes");
    Step(code);
  }
  return *Top();
}

void Unpickler::Step(uint8_t code) {
  switch (code) {
    case kProto: return void(Bytes(1));
    case kFrame: return void(Bytes(8));
    case kMark: return marks_.push_back(stack_.size());
    case kNoneCode: return Push({Pickled::kNone});
    case kNewTrue:
    case kNewFalse: return Push({Pickled::kBoolean, code == kNewTrue ? 1 : 0});
    case kBinInt1:
    case kBinInt2:
      return Push({Pickled::kInteger, static_cast<int64_t>(Unsigned(code == kBinInt1 ? 1 : 2))});
    case kBinInt: return Push({Pickled::kInteger, Signed(4)});
    case kLong1: {
      const uint64_t bytes = Unsigned(1);
      if (bytes <= 8) return Push({Pickled::kInteger, Signed(bytes)});
      return Push({.kind = Pickled::kText, .text = TextOfLong(Bytes(bytes))});
    }
    case kBinFloat:
      return Push({.kind = Pickled::kFloat,
                   .number = std::bit_cast<double>(__builtin_bswap64(Unsigned(8)))});
    case kShortBinUnicode:
    case kShortBinString:
    case kShortBinBytes: return Push({.kind = Pickled::kText, .text = Bytes(Unsigned(1))});
    case kBinUnicode:
    case kBinString:
    case kBinBytes: return Push({.kind = Pickled::kText, .text = Bytes(Unsigned(4))});

    case kEmptyTuple:
    case kEmptyList:
    case kEmptySet: return Push({Pickled::kList});
    case kEmptyDict: return Push({Pickled::kDictionary});
    case kTuple:
    case kFrozenSet: return Push({.kind = Pickled::kList, .items = PopToMark()});
    case kTuple1:
    case kTuple2:
    case kTuple3: return Push({.kind = Pickled::kList, .items = Pop(code - kTuple1 + 1)});
    case kAppend: return Extend(Pop(1), /*are_pairs=*/false);
    case kAppends:
    case kAddItems: return Extend(PopToMark(), /*are_pairs=*/false);
    case kSetItem: return Extend(Pop(2), /*are_pairs=*/true);
    case kSetItems: return Extend(PopToMark(), /*are_pairs=*/true);

    case kMemoize: return memo_.push_back(Top());
    case kBinPut:
    case kLongBinPut: {
      const uint64_t place = Unsigned(code == kBinPut ? 1 : 4);
      if (place > objects_.size()) Damaged("it numbers an object that is not there");
      memo_.resize(std::max(memo_.size(), place + 1));
      memo_[place] = Top();
      return;
    }
    case kBinGet:
    case kLongBinGet: {
      const uint64_t place = Unsigned(code == kBinGet ? 1 : 4);
      if (place >= memo_.size() || memo_[place] == nullptr)
        Damaged("it uses an object that is not there");
      return stack_.push_back(memo_[place]);
    }

    case kGlobal: {
      const std::string module = Line();
      return PushName(module, Line());
    }
    case kStackGlobal: {
      const std::vector<Pickled*> parts = Pop(2);
      return PushName(parts[0]->text.substr(0, kMaxNameBytes),
                      parts[1]->text.substr(0, kMaxNameBytes));
    }
    case kReduce: {
      const std::vector<Pickled*> parts = Pop(2);
      if (parts[0]->kind != Pickled::kName || parts[1]->kind != Pickled::kList)
        Damaged("it calls what is no name");
      return Push({.kind = Pickled::kCall, .text = parts[0]->text, .items = {parts[1]}});
    }
    case kBinPersId: return Push({.kind = Pickled::kPersistent, .items = Pop(1)});
    case kBuild: return void(Pop(1));  // An object's attributes, such as a state dict's versions.
    default:
      Reject(what_, "is damaged, or its pickle is not plain data: it has the opcode ", int{code},
             " at byte ", offset_ - 1);
  }
}

std::string Unpickler::Bytes(uint64_t count) {
  if (std::cmp_greater(count, bytes_ - offset_)) Damaged("it is cut off");
  if (std::cmp_greater(count, kMaxPickleBytes - offset_))
    Reject(what_, "has a pickle of over ", kMaxPickleBytes, " bytes");
  while (buffer_.size() - used_ < count) {
    const std::string more = ReadText(source_, 1 << 16);
    if (more.empty()) Damaged("it is cut off");
    buffer_.erase(0, std::exchange(used_, 0)) += more;
  }
  offset_ += static_cast<int64_t>(count);
  return buffer_.substr(std::exchange(used_, used_ + count), count);
}

uint64_t Unpickler::Unsigned(int bytes) {
  uint64_t value = 0;
  Bytes(bytes).copy(reinterpret_cast<char*>(&value), bytes);
  return value;
}

int64_t Unpickler::Signed(uint64_t bytes) {
  if (bytes == 0) return 0;
  const uint64_t spare = 64 - 8 * bytes;
  return static_cast<int64_t>(Unsigned(static_cast<int>(bytes)) << spare) >> spare;
}

std::string Unpickler::Line() {
  std::string line;
  for (char next = Bytes(1)[0]; next != '\n'; next = Bytes(1)[0]) {
    if (line.size() == kMaxNameBytes) Damaged("a name has no end");
    line += next;
  }
  return line;
}

void Unpickler::Push(Pickled object) {
  stack_.push_back(&objects_.emplace_back(std::move(object)));
}

void Unpickler::PushName(const std::string& module, const std::string& name) {
  const std::string whole = module + "." + name;
  if (!is_known_(whole)) {
    Reject(what_, "has a pickle that names ", absl::CHexEscape(whole),
           ", which is no tensor or plain container, and could run any code; save only "
           "model.state_dict(), tensors and Python's own numbers");
  }
  Push({.kind = Pickled::kName, .text = whole});
}

Pickled* Unpickler::Top() {
  if (stack_.empty()) Damaged("it uses an object that is not there");
  return stack_.back();
}

std::vector<Pickled*> Unpickler::Pop(size_t count) {
  if (count > stack_.size()) Damaged("it uses an object that is not there");
  std::vector<Pickled*> taken(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return taken;
}

std::vector<Pickled*> Unpickler::PopToMark() {
  if (marks_.empty() || marks_.back() > stack_.size()) Damaged("a mark is missing");
  const size_t count = stack_.size() - marks_.back();
  marks_.pop_back();
  return Pop(count);
}

void Unpickler::Extend(const std::vector<Pickled*>& items, bool are_pairs) {
  Pickled& container = *Top();
  const bool has_pairs = container.kind == Pickled::kDictionary || container.kind == Pickled::kCall;
  if (are_pairs ? !has_pairs || items.size() % 2 != 0 : container.kind != Pickled::kList)
    Damaged("it adds to what is no container");
  container.items.insert(container.items.end(), items.begin(), items.end());
}

void Unpickler::Damaged(const char* problem) const {
  Reject(what_, "has a damaged pickle: ", problem, ", at byte ", offset_);
}

}  // namespace lull::internal::io
