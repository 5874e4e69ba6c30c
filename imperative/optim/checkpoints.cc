// Rank 0's training_state with more entries: "random_of_ranks", a row for each rank's generator,
// and "ranks.R.KEY" for each entry that is not the same on rank R.

#include <algorithm>
#include <exception>

#include "imperative/core/saved_state.h"
#include "imperative/io/arrays.h"
#include "imperative/io/sparse_entries.h"
#include "imperative/optim/gather_entries.h"
#include "imperative/optim/optimizer_state.h"
#include "lull/distributed.h"
#include "lull/io.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull::distributed {

using namespace internal;

namespace {

// Runs the body, and throws on every rank if it has thrown on any.
void Together(const std::string& what, const std::function<void()>& body) {
  std::exception_ptr error;
  try {
    body();
  } catch (const Error&) {
    error = std::current_exception();
  }
  const std::vector<bool> failed = all_gather(tensor(error != nullptr)).to_vector<bool>();
  if (error) std::rethrow_exception(error);
  if (const auto first = std::ranges::find(failed, true); first != failed.end())
    Fail<FileError>("rank ", first - failed.begin(), " could not ", what);
}

std::string PrefixOf(int64_t rank) { return "ranks." + std::to_string(rank) + "."; }

// A rank may lack one that rank 0 has, so it never takes rank 0's.
bool IsGradient(const std::string& key) {
  return key.starts_with("optimizer.") &&
         std::ranges::count(kGradKeys, key.substr(key.rfind('.') + 1)) > 0;
}

// This hash is the same in every process.
int64_t HashOf(const std::string& key, const Tensor& x) {
  const std::hash<std::string_view> hash;
  return static_cast<int64_t>(hash(graph::Text(
      key, DTypeOf(x), ShapeOf(x), hash(io::BytesOf(ReadToHost(to_storage(x, Storage::dense)))))));
}

// A collective. The entries that rank 0 does not have just so.
NamedTensors OwnEntries(const NamedTensors& state, const std::string& what) {
  std::vector<int64_t> hashes;
  Together(what, [&] {
    for (const auto& [key, x] : state) {
      const bool is_own = IsGradient(key) || (x.storage() != Storage::dense && !quantization_of(x));
      eval(x);
      hashes.push_back(is_own ? 0 : HashOf(key, x));
    }
  });
  const auto count = broadcast(tensor(hashes.size(), i64)).item<int64_t>();
  const Tensor sent = rank() == 0 ? from_data(hashes, {count}) : zeros({count}, i64);
  std::vector<int64_t> common = broadcast(sent).to_vector<int64_t>();
  std::ranges::sort(common);
  NamedTensors own;
  for (size_t i = 0; const auto& [key, x] : state) {
    const int64_t hash = hashes[i++];
    if (rank() > 0 && key != "random" && (hash == 0 || !std::ranges::binary_search(common, hash)))
      own[key] = x;
  }
  return own;
}

// The mean over the ranks is what the next update takes, so this keeps that.
void AverageGradients(NamedTensors& state, int64_t saved_ranks) {
  for (int64_t other = 1; other < saved_ranks; ++other) {
    for (const auto& [key, grad] : Under(state, PrefixOf(other))) {
      if (IsGradient(key)) state[key] = state.contains(key) ? state[key] + grad : grad;
    }
  }
  for (auto& [key, x] : state) {
    if (IsGradient(key)) x = x / saved_ranks;
  }
}

}  // namespace

void save_checkpoint(const std::string& path, const Parameters& parameters,
                     const optim::Optimizer& optimizer, const NamedTensors& extra,
                     Location location) {
  const Call call("save_checkpoint", location, Options(Device::cpu()));
  const std::string what = "save '" + path + "'";
  NamedTensors state = training_state(parameters, optimizer);
  state["random_of_ranks"] = all_gather(expand_dims(random::state(), 0));
  const auto add = [&](const std::string& name, const Tensor& value) {
    if (!state.emplace(name, value).second)
      Fail<ValueError>("the checkpoint has an entry '", name, "' of its own");
  };
  for (const auto& [name, value] : extra) add(name, value);
  barrier();  // So that no collective is left for the save to wait on.
  std::vector<NamedTensors> of_ranks;
  if (world_size() > 1) of_ranks = GatherEntries(io::SplitIntoParts(OwnEntries(state, what)));
  Together(what, [&] {
    for (int64_t other = 0; other < std::ssize(of_ranks); ++other) {
      for (const auto& [key, value] : of_ranks[other]) add(PrefixOf(other) + key, value);
    }
    if (rank() == 0) save(path, state);
  });
}

NamedTensors load_checkpoint(const std::string& path, const Parameters& parameters,
                             optim::Optimizer& optimizer, optim::RestoreOptions options,
                             Location location) {
  const Call call("load_checkpoint", location, Options(Device::cpu()));
  NamedTensors file;
  Together("open '" + path + "'", [&] { file = load(path); });
  const auto saved = file.find("random_of_ranks");
  const bool has_ranks = saved != file.end() && ShapeOf(saved->second).rank() == 2;
  const int64_t saved_ranks = has_ranks ? ShapeOf(saved->second)[0] : 1;
  const bool has_generator = has_ranks && rank() < saved_ranks;
  Together("restore '" + path + "'", [&] {
    if (saved_ranks != world_size()) {
      AverageGradients(file, saved_ranks);
    } else if (rank() > 0 && VersionOf(file) > 1) {
      for (auto entry = file.begin(); entry != file.end();)
        entry = IsGradient(entry->first) ? file.erase(entry) : std::next(entry);
      for (const auto& [key, value] : Under(file, PrefixOf(rank()))) file[key] = value;
    }
    NamedTensors state = file;
    if (has_generator) state["random"] = saved->second[rank()];
    restore_training_state(state, parameters, optimizer, options);
  });
  Access::optimizer_state(optimizer).resumed_by_rank = true;
  if (!has_generator && rank() > 0) {
    // The count of draws tells it from a rank that had this number before the job shrank.
    const std::vector<int64_t> first = random::state().to_vector<int64_t>();
    seed(static_cast<uint64_t>(first[0]) + static_cast<uint64_t>(first[1]));
  }
  return file;
}

}  // namespace lull::distributed
