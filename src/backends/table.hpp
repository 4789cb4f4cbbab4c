#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.hpp"

namespace saccade::backends {

/// The back ends of this build, fastest first.
std::span<const Backend* const> all();

/// The devices of every back end, and a row for each that this build lacks.
std::vector<DeviceStatus> all_devices();

/// What provides a kind of memory, or null for the host's and CUDA's.
const OwnMemory* provider_of(Memory memory);

struct DeviceName {
  std::string backend;
  int ordinal = 0;

  bool operator==(const DeviceName&) const = default;
};

/// From text such as "auto", "cpu" or "cuda:1". It does not ask whether the device exists.
DeviceName parse_device(std::string_view text);

/// The CUDA device that such text stands for, or that "auto" tries first; or -1. Nor does this ask whether it exists.
int likely_gpu(std::string_view text);

/// The back end of a device that is usable. Otherwise it throws, saying why not.
const Backend& require(const DeviceName& device);

}  // namespace saccade::backends
