// Putting values in the place of placeholders: how a vmap is expanded, and a user's rule applied.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "graph/program/ops/batch.h"
#include "graph/program/value.h"
#include "graph/transforms/batch_loop.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {

struct Mappers;

// Appends a copy of what depends on some instructions, which have other values there. With a count,
// those values have that many along a new first axis, and so do the copies.
class Mapper {
 public:
  Mapper(Program& program, Mappers& all, std::optional<int64_t> count, Chunk chunk)
      : program_(program), all_(all), count_(count), chunk_(chunk) {}

  // Nothing that depends on it may have been mapped yet.
  void Bind(Id placeholder, Value value);
  // With a count, each result has the new axis.
  std::vector<Id> Map(std::span<const Id> ids);
  // It has the new axis only if it varies.
  Value CopyOf(Id id);
  // One for a loop's body, which has these bindings besides its own.
  Mapper& Inner();

  int64_t count() const { return *count_; }
  Mappers& all() const { return all_; }

 private:
  Id Lookup(Id id) const;
  bool MayChange(Id id) const;
  void MapAncestors(std::span<const Id> ids);
  std::vector<Id> UnmappedAncestors(std::span<const Id> ids);
  Value Copy(const Batch& x);
  Value BatchCheckpoint(const Batch& x) const;

  Program& program_;
  Mappers& all_;
  const std::optional<int64_t> count_;
  const Chunk chunk_;
  bool binds_only_placeholders_ = true;
  Mapper* outer_ = nullptr;
  Id first_ = std::numeric_limits<Id>::max();  // Nothing before it depends on a placeholder.
  HashMap<Id, Id> mapped_;                     // To itself, if it does not either.
  std::map<Id, BatchedLoop> loops_;
};

// The mappers of one program. They are kept, since the rule of a kCustom comes only with a later
// derivative, and must then be mapped as the op was.
struct Mappers {
  struct Original {
    Id custom;
    Mapper* mapper;
  };

  Mapper& Add(Program& program, std::optional<int64_t> count, Chunk chunk = {}) {
    return mappers.emplace_back(program, *this, count, chunk);
  }

  std::deque<Mapper> mappers;
  HashMap<Id, Original> originals;  // For each copy of a kCustom.
  FreePlaceholders free;
};

}  // namespace lull::graph
