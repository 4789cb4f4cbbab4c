#include "backends/cuda/backend.hpp"

#include "backends/cuda/build.hpp"
#include "backends/cuda/target.hpp"
#include "core/error.hpp"

namespace saccade::backends::cuda {
namespace {

DeviceStatus status_of(int ordinal) {
  DeviceStatus status{fmt::format("cuda:{}", ordinal)};
  try {
    const gpu::DeviceFacts facts = gpu::Device::describe(ordinal);
    status.usable = true;
    status.detail = fmt::format("{}, {} GiB", name_architecture(facts), (facts.memory_bytes + (1 << 29)) >> 30);
  } catch (const Error& error) {
    status.detail = error.what();
  }
  return status;
}

std::vector<DeviceStatus> list_gpus() try {
  std::vector<DeviceStatus> devices(gpu::Device::count());
  for (int ordinal = 0; ordinal < std::ssize(devices); ++ordinal) devices[ordinal] = status_of(ordinal);
  return devices;
} catch (const Error& error) {
  return {{"cuda", false, error.what()}};
}

std::unique_ptr<Program> build_program(const BuildRequest& request) { return program_of(build_network(request)); }

std::string target_for(int ordinal) { return name_target(target_of(gpu::Device::describe(ordinal))); }

std::unique_ptr<Program> restore_program(std::string_view bytes, int ordinal) {
  std::string_view weights;
  Network network{gpu::Device::get(ordinal), deserialize(bytes, weights)};
  network.weights = gpu::Allocation::on_device(network.device, weights.size());
  gpu::Stream stream(network.device);
  stream.copy(network.weights.data(), weights.data(), weights.size());
  stream.synchronize();
  for (const std::string& code : network.blueprint.modules)
    network.modules.emplace_back(std::in_place, network.device, code);
  return program_of(std::move(network));
}

}  // namespace

const Backend& backend() {
  static const Backend cuda{.name = "cuda",
                            .devices = list_gpus,
                            .build = build_program,
                            .target = target_for,
                            .restore = restore_program,
                            .widens = true};
  return cuda;
}

}  // namespace saccade::backends::cuda
