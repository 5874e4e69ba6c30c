// One loop as a part of a generated kernel.
//
// Its axes are either kept or folded. Each point of the kept axes is an item, which a team of
// threads shares: they take turns along the folded axes, and then fold their totals. A thread moves
// `width` neighbours of the innermost axis at once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cuda {

// Memory that one team has to itself, and that is there for one item at a time.
inline constexpr int32_t kTeamSlot = -100;

struct Section {
  Section(LoopNest body, const std::vector<bool>& is_folded);

  // These count in steps of `width`.
  int64_t items() const { return Product(kept_dims); }
  int64_t steps() const { return Product(folded_dims); }

  LoopNest loop;  // Without unused operands. All its reductions fold the same axes.
  std::vector<size_t> kept_axes, folded_axes;
  Dims kept_dims, folded_dims;
  bool folds_innermost = false;
  int width = 1;
  // For an innermost axis that the width does not divide. Its steps then start where memory is
  // aligned, and so its first and last may be partial. Along each other axis, its start moves on by
  // these elements, modulo the width.
  std::optional<Dims> skews;
};

// Its statements. They need these names: `item`; `active`, which is false for spare threads; the
// team's `low` and `high` bits, as for Fold; `rank`, the thread's number in it; `first` and `end`,
// its steps; `part`, which of several sets of totals it writes; and `team_memory` if that is used.
// Parameters get the prefix, which must be its own.
std::string WriteSection(const Section& section, const std::string& prefix, KernelText& text);

}  // namespace lull::kernels::cuda
