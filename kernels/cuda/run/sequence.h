#pragma once

#include <memory>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/run/bound_kernel.h"

namespace lull::kernels::cuda {

std::unique_ptr<Sequence> MakeSequence(Gpu& gpu, Timetable timetable, std::vector<Bound> kernels);

}  // namespace lull::kernels::cuda
