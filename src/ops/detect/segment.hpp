#pragma once

#include "ops/detect/gather.hpp"
#include "ops/masks/tracing.hpp"

namespace saccade::ops {

struct SegmentArguments {
  GatherArguments rows;
  MaskArguments masks;
};

}  // namespace saccade::ops
