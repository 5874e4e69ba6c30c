#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <tuple>
#include <utility>

#include "graph/base/fork.h"
#include "graph/base/settings.h"
#include "imperative/core/record.h"
#include "imperative/training/prefetcher.h"
#include "lull/data.h"
#include "lull/distributed.h"

namespace lull {

using namespace internal;

namespace {

// A state holds these settings, and then the next batch's epoch and index.
constexpr std::array kSavedSettings = {"rows", "batch_size", "shuffle", "seed"};

// The standard fixes seed_seq's results, so a run resumes alike in every release.
uint64_t MixedSeed(std::initializer_list<uint64_t> numbers) {
  std::vector<uint32_t> halves;
  for (const uint64_t number : numbers)
    halves.insert(halves.end(),
                  {static_cast<uint32_t>(number), static_cast<uint32_t>(number >> 32)});
  std::array<uint32_t, 2> mixed{};
  std::seed_seq(halves.begin(), halves.end()).generate(mixed.begin(), mixed.end());
  return uint64_t{mixed[0]} << 32 | mixed[1];
}

// Fisher and Yates. std::shuffle differs between libraries.
void ShuffleRows(std::vector<int64_t>& rows, uint64_t seed) {
  std::mt19937_64 draws(seed);
  for (size_t left = rows.size(); left > 1; --left) std::swap(rows[left - 1], rows[draws() % left]);
}

int64_t CommonRows(const Tensors& tensors, Location location) {
  const Call call("Batches", location);
  if (tensors.empty()) Fail<ValueError>("needs at least one tensor");
  for (const Tensor& x : tensors) {
    if (ShapeOf(x).rank() == 0 || ShapeOf(x)[0] != ShapeOf(tensors[0])[0])
      Fail<ShapeError>("the tensors must have the same number of rows, but have shapes ",
                       ShapeOf(tensors[0]), " and ", ShapeOf(x));
  }
  return ShapeOf(tensors[0])[0];
}

Batches::Function RowsOfTensors(Tensors tensors, Location location) {
  for (Tensor& x : tensors) x = keep(Input(x, location));
  eval(tensors, location);
  return [tensors](const std::vector<int64_t>& rows) {
    const Tensor places = from_data(rows, {rows.size()}, Device::cpu());
    Tensors batch;
    for (const Tensor& x : tensors) batch.push_back(x[places.to(x.device())]);
    return batch;
  };
}

}  // namespace

class Batches::State {
 public:
  State(int64_t rows, Function function, const BatchOptions& options)
      : rows_(rows),
        function_(std::move(function)),
        options_(options),
        rank_(options.shard ? distributed::rank() : 0),
        ranks_(options.shard ? distributed::world_size() : 1),
        defaults_(DefaultDType(), zeros({}).device()) {
    if (!function_) Fail<ValueError>("the function is empty");
    if (options.ahead < 0) Fail<ValueError>("ahead must be at least 0, but is ", options.ahead);
    if (std::min(rows, options.batch_size) < ranks_)
      Fail<ValueError>("the rows and batch_size must be at least ", ranks_,
                       ranks_ > 1 ? ", one for each rank," : "", " but are ", rows, " and ",
                       options.batch_size);
    // A rest that would leave a rank with nothing joins the batch before it.
    size_ = rows / options.batch_size +
            (!options.drop_last && rows % options.batch_size >= ranks_ ? 1 : 0);
    if (size_ == 0)
      Fail<ValueError>("with drop_last, ", rows, " rows make no batch of ", options.batch_size);
  }

  // A forked child has no such thread to join.
  ~State() {
    if (graph::IsOrphan()) std::ignore = prefetcher_.release();
  }

  int64_t size() const { return size_; }
  // Of the next batch, among all of the run.
  int64_t number() const { return number_; }

  void MoveTo(int64_t number) {
    graph::CheckNotOrphan();
    prefetcher_.reset();
    number_ = number;
  }

  Tensors Next() {
    graph::CheckNotOrphan();
    if (graph::cancel_requested) graph::MeetCancelRequest();
    std::optional<Tensors> batch = options_.ahead > 0 ? TakePrepared() : std::nullopt;
    if (!batch) batch = Make(number_);
    ++number_;
    return *std::move(batch);
  }

  std::vector<int64_t> Settings() const {
    return {rows_, options_.batch_size, options_.shuffle ? 1 : 0,
            static_cast<int64_t>(options_.seed)};
  }

 private:
  // Empty if the other thread has met a cancel, which is then left for this one.
  std::optional<Tensors> TakePrepared() {
    if (!prefetcher_) {
      prefetcher_ = std::make_unique<Prefetcher>([this](int64_t number) { return Make(number); },
                                                 number_, options_.ahead);
    }
    try {
      return prefetcher_->Take();
    } catch (const Cancelled&) {
      prefetcher_.reset();
      return std::nullopt;
    } catch (...) {
      prefetcher_.reset();
      throw;
    }
  }

  std::vector<int64_t> RowsOf(int64_t epoch, int64_t index) {
    const int64_t start = index * options_.batch_size;
    const bool takes_rest = index + 1 == size_ && !options_.drop_last;
    const int64_t count = takes_rest ? rows_ - start : options_.batch_size;
    const int64_t first = start + count * rank_ / ranks_;
    std::vector<int64_t> rows(start + count * (rank_ + 1) / ranks_ - first);
    std::iota(rows.begin(), rows.end(), first);
    if (!options_.shuffle) return rows;
    if (ordered_epoch_ != epoch) {
      order_.resize(rows_);
      std::iota(order_.begin(), order_.end(), 0);
      ShuffleRows(order_, MixedSeed({options_.seed, static_cast<uint64_t>(epoch)}));
      ordered_epoch_ = epoch;
    }
    for (int64_t& row : rows) row = order_[row];
    return rows;
  }

  Tensors Make(int64_t number) {
    const auto epoch = static_cast<uint64_t>(number / size_);
    const auto index = static_cast<uint64_t>(number % size_);
    random::Generator generator(
        MixedSeed({options_.seed, epoch, index, static_cast<uint64_t>(rank_)}));
    const random::Using draws(generator);
    const Defaults defaults(defaults_);
    const NoGrad no_grad;
    const Step step("batch");
    Tensors batch = function_(RowsOf(number / size_, number % size_));
    for (Tensor& x : batch) x = keep(x);
    if (options_.ahead > 0) eval(batch);
    return batch;
  }

  const int64_t rows_;
  const Function function_;
  const BatchOptions options_;
  const int64_t rank_, ranks_;
  const Options defaults_;
  int64_t size_ = 0, number_ = 0;
  // While there is a prefetcher, only its thread uses these two.
  std::vector<int64_t> order_;
  int64_t ordered_epoch_ = -1;
  std::unique_ptr<Prefetcher> prefetcher_;
};

// With braces, the tensors are checked first.
Batches::Batches(const Tensors& tensors, BatchOptions options, Location location)
    : Batches{CommonRows(tensors, location), RowsOfTensors(tensors, location), options, location} {}

Batches::Batches(int64_t rows, Function function, BatchOptions options, Location location) {
  const Call call("Batches", location);
  state_ = std::make_unique<State>(rows, std::move(function), options);
}

Batches::Batches(Batches&& other) noexcept = default;
Batches& Batches::operator=(Batches&& other) noexcept = default;
Batches::~Batches() = default;

int64_t Batches::size() const { return state_->size(); }
int64_t Batches::step() const { return state_->number(); }
int64_t Batches::epoch() const { return state_->number() / size(); }
int64_t Batches::index() const { return state_->number() % size(); }

Tensors Batches::next() { return state_->Next(); }
void Batches::skip() { state_->MoveTo(state_->number() + 1); }

Tensor Batches::state() const {
  std::vector<int64_t> numbers = state_->Settings();
  numbers.insert(numbers.end(), {epoch(), index()});
  return from_data(numbers, {numbers.size()}, Device::cpu());
}

void Batches::restore(const Tensor& state, Location location) {
  const Call call("Batches::restore", location, state);
  const std::vector<int64_t> own = state_->Settings();
  if (DTypeOf(state) != i64 || ShapeOf(state) != Shape{own.size() + 2})
    Fail<ValueError>("needs what state() gave, but got ", DTypeOf(state), " ", ShapeOf(state));
  const std::vector<int64_t> saved = state.to_vector<int64_t>();
  for (size_t i = 0; i < own.size(); ++i) {
    if (saved[i] != own[i])
      Fail<ValueError>("the state was saved with ", kSavedSettings[i], " = ", saved[i],
                       ", but these batches have ", own[i]);
  }
  const int64_t epoch = saved[own.size()], index = saved.back();
  // With fewer ranks, the run may have had one more batch in an epoch.
  if (epoch < 0 || epoch > INT64_MAX / 2 / size() || index < 0 || index > size())
    Fail<ValueError>("the state names batch ", index, " of epoch ", epoch, ", and there is none");
  state_->MoveTo(epoch * size() + index);
}

Batches::Iterator Batches::begin() {
  Iterator first;
  first.batches_ = this;
  first.epoch_ = epoch();
  return ++first;
}

Batches::Iterator& Batches::Iterator::operator++() {
  batch_.clear();
  if (batches_->epoch() == epoch_) {
    batch_ = batches_->next();
  } else {
    batches_ = nullptr;
  }
  return *this;
}

}  // namespace lull
