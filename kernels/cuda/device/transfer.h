// Copies to, from and within a GPU. See Backend for what they promise.
#pragma once

#include <cstdint>

#include "kernels/memory/buffer.h"

namespace lull::kernels::cuda {

Buffer Transfer(const Buffer& buffer, DeviceIndex to);
void Await(const Buffer& buffer);

Buffer AllocateOn(DeviceIndex gpu, int64_t bytes);
void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at, int64_t bytes);
void ZeroFrom(const Buffer& buffer, int64_t first);

}  // namespace lull::kernels::cuda
