#include "models/networks/rotary.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <numbers>

namespace lull::models::detail {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double GetPositive(const Json& object, std::string_view key, double otherwise = 0) {
  const double value = otherwise > 0 ? Get(object, key, otherwise) : Get<double>(object, key);
  if (!(value > 0)) Refuse(key, " is ", value, ", which is not positive");
  return value;
}

void RequireKnownKeys(const Json& scaling, std::initializer_list<std::string_view> own) {
  for (const auto& [key, value] : scaling.items()) {
    const bool is_common = key == "rope_type" || key == "type" || key == "rope_theta" ||
                           key == "partial_rotary_factor";
    if (!is_common && !value.is_null() && std::ranges::count(own, key) == 0)
      Refuse("the rotary setting ", Shown(key), " is not supported");
  }
}

// From a frequency to that divided by the factor, as the share goes from 0 to 1.
double Slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

// Pairs that turn few times within the original context are slowed.
void ScaleAsLlama3(const Json& scaling, Rotation& rotation) {
  RequireKnownKeys(scaling, {"factor", "low_freq_factor", "high_freq_factor",
                             "original_max_position_embeddings"});
  const double low = GetPositive(scaling, "low_freq_factor"),
               high = GetPositive(scaling, "high_freq_factor");
  if (high <= low) Refuse("high_freq_factor is not above low_freq_factor");
  for (double& frequency : rotation.frequencies) {
    const double turns =
        frequency * GetPositive(scaling, "original_max_position_embeddings") / kTurn;
    frequency = Slowed(frequency, GetPositive(scaling, "factor"), (high - turns) / (high - low));
  }
}

// The same idea, with a ramp along the pairs, and a gain.
void ScaleAsYarn(const Json& scaling, double base, double context, Rotation& rotation) {
  RequireKnownKeys(scaling, {"factor", "original_max_position_embeddings", "attention_factor",
                             "beta_fast", "beta_slow", "truncate"});
  const double original = GetPositive(scaling, "original_max_position_embeddings", context);
  const double factor = GetPositive(scaling, "factor", context / original);
  const auto pairs = static_cast<double>(rotation.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(original / (times * kTurn)) / std::log(base);
  };
  double first = pair_that_turns(GetPositive(scaling, "beta_fast", 32)),
         last = pair_that_turns(GetPositive(scaling, "beta_slow", 1));
  if (Get(scaling, "truncate", true))
    std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (double pair = 0; double& frequency : rotation.frequencies)
    frequency =
        Slowed(frequency, factor, (pair++ - first) / (last != first ? last - first : 0.001));
  rotation.gain =
      GetPositive(scaling, "attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
}

}  // namespace

Rotation RotationOf(const Json& config, int64_t head_width) {
  const char* key = Field(config, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling";
  const Json& scaling =
      Field(config, key).is_null() ? Field(config, key) : Field(config, key, Json::value_t::object);
  for (const Json* place : {&config, &scaling})
    RequireIfPresent(*place, "partial_rotary_factor", 1);
  if (head_width % 2 != 0) Refuse("its heads have the odd width ", head_width);
  const double base = GetPositive(scaling, "rope_theta", GetPositive(config, "rope_theta", 10000));
  Rotation rotation;
  for (int64_t at = 0; at < head_width; at += 2)
    rotation.frequencies.push_back(
        std::pow(base, -static_cast<double>(at) / static_cast<double>(head_width)));
  const auto type = Get(scaling, "rope_type", Get<std::string>(scaling, "type", "default"));
  if (type == "llama3") {
    ScaleAsLlama3(scaling, rotation);
  } else if (type == "yarn") {
    ScaleAsYarn(scaling, base, GetPositive(config, "max_position_embeddings"), rotation);
  } else if (type == "linear") {
    RequireKnownKeys(scaling, {"factor", "original_max_position_embeddings"});
    for (double& frequency : rotation.frequencies) frequency /= GetPositive(scaling, "factor");
  } else {
    if (type != "default") Refuse("the rope_type ", Shown(type), " is not supported");
    RequireKnownKeys(scaling, {});
  }
  return rotation;
}

}  // namespace lull::models::detail
