#include "backends/table.hpp"

#include <algorithm>
#include <array>

#include "backends/axera/backend.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/tensorrt/backend.hpp"
#include "core/error.hpp"
#include "core/parse_whole.hpp"

namespace saccade::backends {
namespace {

struct KnownBackend {
  std::string_view name;
  bool numbered;
  bool runs_on_gpu;  ///< Its numbers are those of CUDA.
  std::string_view when_absent;
};

constexpr std::array<KnownBackend, 4> kKnownBackends{{
    {"cuda", true, true, ""},
    {"cpu", false, false, "this build has no CPU back end; build with SACCADE_CPU=ON"},
    {"tensorrt", true, true, ""},
    {"axera", true, false, ""},
}};

const Backend* find_backend(std::string_view name) {
  const auto found = std::ranges::find(all(), name, &Backend::name);
  return found == all().end() ? nullptr : *found;
}

std::vector<DeviceStatus> devices_of(const KnownBackend& known) {
  if (const Backend* backend = find_backend(known.name)) return backend->devices();
  return {{std::string(known.name), false, std::string(known.when_absent)}};
}

}  // namespace

std::span<const Backend* const> all() {
  static const std::vector<const Backend*> table {
    &cuda::backend(), &tensorrt::backend(),
#if SACCADE_WITH_CPU
        &cpu::backend(),
#endif
        &axera::backend(),
  };
  return table;
}

std::vector<DeviceStatus> all_devices() {
  std::vector<DeviceStatus> devices;
  for (const KnownBackend& known : kKnownBackends) std::ranges::move(devices_of(known), std::back_inserter(devices));
  return devices;
}

const OwnMemory* provider_of(Memory memory) {
  for (const Backend* backend : all()) {
    if (backend->own_memory != nullptr && backend->own_memory->includes(memory)) return backend->own_memory;
  }
  return nullptr;
}

DeviceName parse_device(std::string_view text) {
  DeviceName device{std::string(text.substr(0, text.find(':')))};
  const auto* known = std::ranges::find(kKnownBackends, device.backend, &KnownBackend::name);
  if (text == "auto" || (known != kKnownBackends.end() && text == known->name)) return device;
  if (known != kKnownBackends.end() && known->numbered) {
    if (parse_whole(text.substr(known->name.size() + 1), device.ordinal) && device.ordinal >= 0) return device;
  }
  fail("'{}' is not a device: use auto, cpu, or cuda, tensorrt or axera, which may end in :N", text);
}

int likely_gpu(std::string_view text) {
  const DeviceName device = parse_device(text);
  const std::string_view backend = device.backend == "auto" ? all().front()->name : device.backend;
  return std::ranges::find(kKnownBackends, backend, &KnownBackend::name)->runs_on_gpu ? device.ordinal : -1;
}

const Backend& require(const DeviceName& device) {
  const auto* known = std::ranges::find(kKnownBackends, device.backend, &KnownBackend::name);
  if (known == kKnownBackends.end()) fail("'{}' names no single device", device.backend);
  const std::string name = known->numbered ? fmt::format("{}:{}", device.backend, device.ordinal) : device.backend;
  std::string others;
  for (const DeviceStatus& status : devices_of(*known)) {
    // A status without a number speaks for the whole back end.
    if (status.name == name || status.name == device.backend) {
      if (!status.usable) fail("cannot use {}: {}", name, status.detail);
      return *find_backend(device.backend);
    }
    others += (others.empty() ? "" : ", ") + status.name;
  }
  fail("there is no device {}, only {}", name, others);
}

}  // namespace saccade::backends
