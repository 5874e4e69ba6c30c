// Python's pickles, as data alone. Nothing that one names is looked up or called.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "imperative/io/input_file.h"

namespace lull::internal::io {

// Objects may be shared, and may hold themselves.
struct Pickled {
  enum Kind : uint8_t {
    kNone,
    kBoolean,
    kInteger,
    kFloat,
    kText,
    kList,        // Or a tuple, or a set.
    kDictionary,  // Its items are keys and values in turn.
    kName,        // The text is "module.name".
    kCall,        // Of that name, on its first item. Any others are those of a dictionary.
    kPersistent,  // Its item names something outside the pickle.
  };

  Kind kind;
  int64_t integer = 0;
  double number = 0;
  std::string text;
  std::vector<Pickled*> items;
};

// It owns the objects of the pickles that it reads, one after another, from the source.
class Unpickler {
 public:
  // The source has at most so many bytes. A name that is not known is refused where it stands.
  Unpickler(std::string what, Source source, int64_t bytes,
            std::function<bool(const std::string&)> is_known);

  const Pickled& Next();
  const std::deque<Pickled>& objects() const { return objects_; }
  int64_t offset() const { return offset_; }

 private:
  void Step(uint8_t code);
  std::string Bytes(uint64_t count);
  uint64_t Unsigned(int bytes);
  int64_t Signed(uint64_t bytes);
  std::string Line();
  void Push(Pickled object);
  void PushName(const std::string& module, const std::string& name);
  Pickled* Top();
  std::vector<Pickled*> Pop(size_t count);
  std::vector<Pickled*> PopToMark();
  void Extend(const std::vector<Pickled*>& items, bool are_pairs);
  [[noreturn]] void Damaged(const char* problem) const;

  std::string what_;
  Source source_;
  int64_t bytes_;
  std::function<bool(const std::string&)> is_known_;
  std::string buffer_;
  size_t used_ = 0;  // Of the buffer.
  int64_t offset_ = 0, steps_ = 0;
  std::deque<Pickled> objects_;
  std::vector<Pickled*> stack_, memo_;
  std::vector<size_t> marks_;
};

}  // namespace lull::internal::io
