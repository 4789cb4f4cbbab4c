#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/embedded.hpp"
#include "gpu/device.hpp"

namespace saccade::gpu {

/// CUDA C++ for NVRTC. It may include "gpu/prelude.cuh" and any of `headers`, by name, and nothing else.
struct Source {
  std::string text;
  std::span<const EmbeddedFile> headers;
};

/// Machine code for one compute capability (sm_90a for 90). It needs no GPU, is thread-safe, and is cached on disk.
/// Where the capability is newer than NVRTC, it gives PTX, which a Module takes too.
std::string compile(const Source& source, int capability);
/// The same for a GPU, with only the instructions of a target that is imposed on it.
std::string compile(const Source& source, const DeviceFacts& facts);

/// A handle to an `extern "C" __global__` function. It keeps its module loaded.
struct Kernel {
  std::shared_ptr<void> module;
  void* function = nullptr;
  std::size_t argument_bytes = 0;
};

class Module {
 public:
  Module(const Device& device, std::string_view machine_code);
  Module(const Device& device, const Source& source) : Module(device, compile(source, device.facts())) {}

  /// The kernel may use as much dynamic shared memory as the device has.
  [[nodiscard]] Kernel kernel(const std::string& name) const;

 private:
  const Device* device_;
  std::shared_ptr<void> module_;
};

/// One call of a kernel. Every kernel takes a single struct, by value, and starts with wait_for_inputs() (prelude.cuh)
/// before it touches memory that another kernel reads or writes: from sm_90 it may start before its predecessors end.
struct Launch {
  Kernel kernel;
  std::array<unsigned, 3> grid{1, 1, 1};  ///< An empty grid does nothing.
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned cluster = 1;  ///< Blocks per cluster, along x.
  std::vector<std::byte> arguments;
  bool is_urgent = false;  ///< In a graph, its blocks start before those of other branches.
  /// In a graph, it may start once the kernels before it have, without waiting for their release_dependents().
  bool starts_early = false;
};

template <typename Arguments>
std::vector<std::byte> bytes_of(const Arguments& arguments) {
  static_assert(std::is_trivially_copyable_v<Arguments>);
  const auto bytes = std::as_bytes(std::span(&arguments, 1));
  return {bytes.begin(), bytes.end()};
}

}  // namespace saccade::gpu
