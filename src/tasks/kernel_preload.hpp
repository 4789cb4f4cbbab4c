#pragma once

#include <functional>
#include <future>
#include <string>
#include <vector>

#include "backends/table.hpp"
#include "ops/preprocess/sampling.hpp"

namespace saccade::tasks {

/// Compiles kernels that run before and after a network, so that a first run does that beside the building of its
/// engines. It waits for them as it ends, does nothing without a GPU, and leaves errors to their real use.
class KernelPreload {
 public:
  explicit KernelPreload(const std::string& device) : device_(backends::parse_device(device)) {}

  void add(const std::function<void(const gpu::Device&)>& load);
  /// Only starts the driver and the GPU, which takes a good part of a second.
  void start_gpu();
  void add_preprocessing(ops::Sampling sampling);
  void add_heads();
  /// The NMS that heads need only for a low score threshold, or very many candidates.
  void add_crowded_heads();
  void add_crops();

 private:
  void add_file(const char* file, const char* kernel);

  backends::DeviceName device_;
  std::vector<std::future<void>> compilations_;
};

}  // namespace saccade::tasks
