// Batches for a training loop.
#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <vector>

#include "lull/tensor.h"

namespace lull {

struct BatchOptions {
  int64_t batch_size = 32;  // Rows in a batch, on all ranks together.
  bool shuffle = true;      // Each epoch has another order.
  bool drop_last = false;   // Leaves out an epoch's last batch if that is smaller.
  uint64_t seed = 0;        // Of the orders, and of the random draws of a function.
  int ahead = 2;            // Batches that another thread keeps ready. 0: there is no such thread.
  bool shard = true;        // Each rank gets its part of a batch, and not all of it.
};

// Goes through the rows of a data set, epoch after epoch. A loop over it takes what is left of
// the epoch: for (const Tensors& batch : batches). One thread at a time may use it.
class Batches {
 public:
  // Gives the batch that holds those rows. Its random draws depend only on the seed, the rank and
  // the batch's place in the run. It records no history, and has the Defaults of the constructor's
  // caller.
  using Function = std::function<Tensors(const std::vector<int64_t>& rows)>;

  // Each batch has the same rows of every tensor, along axis 0.
  explicit Batches(const Tensors& tensors, BatchOptions options = {},
                   Location = Location::current());
  Batches(int64_t rows, Function function, BatchOptions options = {},
          Location = Location::current());
  Batches(Batches&& other) noexcept;
  Batches& operator=(Batches&& other) noexcept;
  ~Batches();

  // The number of batches in an epoch.
  int64_t size() const;
  // The number of batches so far, in all epochs.
  int64_t step() const;
  // Those of the next batch, from 0.
  int64_t epoch() const;
  int64_t index() const;

  // After an epoch's last batch comes the next epoch's first. What the function has thrown for a
  // batch is thrown here, and the next call tries that batch again.
  Tensors next();
  // Passes over the next batch.
  void skip();

  // The place of the next batch, for a checkpoint. It is the same on all ranks.
  Tensor state() const;
  // The rows, batch_size, shuffle and seed must be those that were saved. The ranks may be others.
  void restore(const Tensor& state, Location = Location::current());

  class Iterator {
   public:
    const Tensors& operator*() const { return batch_; }
    Iterator& operator++();
    bool operator==(std::default_sentinel_t) const { return batches_ == nullptr; }

   private:
    friend Batches;

    Batches* batches_ = nullptr;
    int64_t epoch_ = 0;
    Tensors batch_;
  };
  Iterator begin();
  std::default_sentinel_t end() const { return {}; }

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lull
