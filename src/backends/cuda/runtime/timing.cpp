#include "backends/cuda/runtime/timing.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <numeric>
#include <thread>

#include "core/files.hpp"
#include "gpu/architecture.hpp"

namespace saccade::backends::cuda {
namespace {

/// Keeps other threads and processes from timing on a GPU. Where it cannot, the times are only noisier.
class TimingTurn {
 public:
  explicit TimingTurn(const gpu::Device& device)
      : file_(std::fopen((cache_folder() / fmt::format("timing-{}.lock", device.ordinal())).c_str(), "ae"),
              std::fclose) {
    // A turn takes milliseconds. Whoever keeps it for this long has been stopped, and is not waited for again.
    constexpr std::chrono::seconds kPatience{30};
    constexpr std::chrono::microseconds kPause{200};
    static std::atomic<bool> has_given_up = false;
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (file_ && flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && !has_given_up) {
      std::this_thread::sleep_for(kPause);
      if (std::chrono::steady_clock::now() > deadline) has_given_up = true;
    }
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

double mean_of_better_half(std::vector<double> times) {
  std::ranges::sort(times);
  times.resize((times.size() + 1) / 2);
  return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
}

}  // namespace

SampleMemory::SampleMemory(const Network& network)
    : arena(gpu::Allocation::on_device(network.device, network.blueprint.description.arena_bytes)),
      ports(network.device, network.blueprint, network.blueprint.description.max_batch) {
  const Description& description = network.blueprint.description;
  gpu::Stream stream(network.device);
  for (std::size_t i = 0; i < description.inputs.size(); ++i) {
    const Tensor item = random_tensor(description.inputs[i].dtype, description.inputs[i].shape);
    for (int copy = 0; copy < (description.inputs[i].batched ? description.max_batch : 1); ++copy) {
      stream.copy(ports.inputs[i] + copy * item.bytes.size(), item.bytes.data(), item.bytes.size());
    }
    stream.synchronize();
  }
}

double roofline_microseconds(const Layer& layer, const gpu::DeviceFacts& facts, Precision precision) {
  const double half_flops_per_cycle = gpu::architecture_of(facts.hardware_capability).half_flops_per_cycle;
  // FP32 takes three TF32 multiplications, each at half the rate.
  const double rate = layer.is_8_bit ? 2 : precision == Precision::Fp32 ? 1.0 / 6 : 1;
  const double flops = rate * half_flops_per_cycle * facts.multiprocessors * facts.clock_hz;
  return 1e6 * std::max(layer.flops / flops, layer.bytes / facts.memory_bytes_per_second);
}

std::vector<double> time_graphs(const std::vector<gpu::Graph>& graphs, const gpu::Stream& stream, int tries) {
  const TimingTurn turn(stream.device());
  std::vector<gpu::Stopwatch> stopwatches;
  for (std::size_t i = 0; i < tries * graphs.size(); ++i) {
    gpu::Stopwatch& stopwatch = stopwatches.emplace_back(stream);
    // The second launch counts. The first brings the graph's code and arguments to the caches.
    for (int launch = 0; launch < 2; ++launch) {
      stopwatch.start();
      graphs[i % graphs.size()].launch(stream);
      stopwatch.stop();
    }
  }
  std::vector<std::vector<double>> tried(graphs.size());
  for (std::size_t i = 0; i < stopwatches.size(); ++i)
    tried[i % graphs.size()].push_back(stopwatches[i].microseconds());
  std::vector<double> times(graphs.size());
  std::ranges::transform(tried, times.begin(), mean_of_better_half);
  return times;
}

std::vector<double> time_recipes(const Binding& binding, std::span<const Recipe> recipes, const gpu::Stream& stream,
                                 int runs) {
  std::vector<gpu::Graph> chains;
  for (const Recipe& recipe : recipes) {
    gpu::GraphBuilder chain(binding.device);
    for (int run = 0; run < runs; ++run) binding.enqueue(chain, recipe);
    chains.push_back(chain.instantiate());
  }
  std::vector<double> times = time_graphs(chains, stream, 2);
  for (double& time : times) time /= runs;
  return times;
}

}  // namespace saccade::backends::cuda
