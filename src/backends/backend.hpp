#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/model.hpp"
#include "saccade/engine.hpp"
#include "saccade/error.hpp"

namespace saccade::gpu {
class Device;
class GraphBuilder;
}  // namespace saccade::gpu

// What a back end implements. Engine and Context check all arguments before they get here.
namespace saccade::backends {

/// Whether to end one run as soon as possible, or as many as possible of several at a time. Only the CPU must choose.
enum class Aim : std::uint8_t {
  Latency,
  Throughput,
  ByLoad,  ///< Throughput, but latency while runs come one at a time.
};

class CompiledModel;

struct LoadRequest {
  /// One static shape for each of the model's inputs, at batch 1.
  std::vector<Shape> input_shapes;
  /// Which inputs' first size is the batch. Where none is, max_batch is 1.
  std::vector<bool> batched;
  int max_batch = 1;
  Precision precision = Precision::Default;
  int ordinal = 0;
  std::function<void(std::string_view)> on_notice;  ///< Never empty.
  Aim aim = Aim::Latency;
  EngineOptions options;  ///< As the caller gave them.
};

struct BuildRequest : LoadRequest {
  graph::Model model;
  /// The model fixes its batch at 1, and each item must get what it would get alone. Only where Backend::widens.
  bool is_widened = false;
  bool tunes_fully = false;  ///< Takes all the time that the fastest program needs.

  /// The IR for a batch.
  [[nodiscard]] graph::Graph lower(int batch) const;
};

struct Description {
  std::string device;
  Precision precision = Precision::Fp32;
  int max_batch = 1;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Device memory, where the back end knows it: once for the program, and for each execution.
  std::size_t weight_bytes = 0;
  std::size_t arena_bytes = 0;
  /// How many executions the CPU runs side by side.
  int parallel_runs = 1;
};

Shape shape_at_batch(const TensorInfo& tensor, int batch);

/// One kernel of a network, timed alone.
struct LayerTime {
  std::string name;
  std::string work;    ///< Such as "conv 3x3/2 64>128 80x80".
  std::string kernel;  ///< The configuration that was chosen.
  double flops = 0;
  double bytes = 0;
  double microseconds = 0;
  double roofline_microseconds = 0;
};

/// A layer's result was too large for FP16. The execution stays usable, and the input would run in BF16 or FP32.
class Fp16Overflow : public Error {
 public:
  using Error::Error;
};

class Execution {
 public:
  virtual ~Execution() = default;

  /// Runs and waits. Tensors are in the Description's order and in any memory that the device can reach. Each output
  /// arrives with its largest shape for this batch; a size that depends on the data is lowered to the true one. An
  /// output with no known bound arrives with null data, and leaves pointing at memory that lasts until the next run.
  virtual void run(int batch, std::span<const TensorView> inputs, std::span<TensorView> outputs) = 0;

  /// Like run(), on the caller's CUDA stream. It waits only for tensors outside CUDA memory and for sizes that depend
  /// on the data.
  virtual void enqueue(void* /*stream*/, int batch, std::span<const TensorView> inputs, std::span<TensorView> outputs) {
    run(batch, inputs, outputs);
  }

  /// Only where Program::records() is true: appends the network to a graph. The pointers are dense device tensors,
  /// aligned to 16 bytes, with room for max_batch.
  virtual void record(gpu::GraphBuilder& graph, int batch, std::span<void* const> inputs,
                      std::span<void* const> outputs);

  /// Call it after waiting for a graph that record() added to. Throws Fp16Overflow if a layer has overflowed since the
  /// last call. run() checks by itself.
  virtual void check_overflow() {}

  /// Where the recorded network leaves the size of an output that depends on the data, in device memory. Null for any
  /// other output.
  [[nodiscard]] virtual const std::int64_t* recorded_size(int /*output*/) const { return nullptr; }

  /// Throws where the back end cannot tell.
  virtual std::vector<LayerTime> time_layers(int batch);
};

/// A model made ready for one device. Immutable and thread-safe.
class Program {
 public:
  virtual ~Program() = default;

  [[nodiscard]] virtual const Description& description() const = 0;
  /// The program must outlive it.
  [[nodiscard]] virtual std::unique_ptr<Execution> create_execution() const = 0;
  /// The GPU whose memory and streams it works with, or null.
  [[nodiscard]] virtual const gpu::Device* gpu() const { return nullptr; }
  /// Whether the network can be recorded into that GPU's graphs.
  [[nodiscard]] virtual bool records() const { return false; }
  /// What building chose and compiled, for an engine file. Empty where the back end keeps nothing.
  [[nodiscard]] virtual std::string serialize() const { return {}; }
};

struct DeviceStatus {
  std::string name;  ///< As --device takes it.
  bool usable = false;
  std::string detail;  ///< What it is, or why it cannot be used.
};

/// Memory that only one back end can provide, for Buffer and Context. Each pointer keeps its block alive.
struct OwnMemory {
  bool (*includes)(Memory memory);
  std::shared_ptr<void> (*allocate)(std::size_t bytes, Memory memory);
  /// Maps what other hardware has written, uncached.
  std::shared_ptr<void> (*map)(std::uint64_t physical_address, std::size_t bytes);
  /// The block that a tensor lies in. Throws, calling the tensor `name`, unless all of it lies in one.
  std::shared_ptr<const void> (*hold)(std::string_view name, const TensorView& tensor);
};

/// A format of the vendor's own that `saccade build` can write in place of an engine file.
struct VendorFormat {
  std::string_view description;  ///< Such as "a TensorRT plan".
  bool (*is_named_by)(const std::filesystem::path& path);
  /// The file's bytes, from Program::serialize().
  std::string (*bytes_of)(std::string program);
};

struct Backend {
  std::string_view name;
  std::vector<DeviceStatus> (*devices)();
  std::unique_ptr<Program> (*build)(const BuildRequest& request);

  // Both are null where the back end keeps nothing.
  /// Names everything outside the request that Program::serialize() is valid for, such as the GPU and our version.
  std::string (*target)(int ordinal);
  /// From Program::serialize() for the same target, without the model.
  std::unique_ptr<Program> (*restore)(std::string_view bytes, int ordinal);

  /// Reads a file of the vendor's own format. It gives null for any other, judging by the first bytes. May be null.
  std::shared_ptr<const CompiledModel> (*open)(const std::filesystem::path& path);

  /// Whether build() takes batches of a model that fixes its own at 1. Other back ends are given one item at a time.
  bool widens = false;
  const VendorFormat* vendor_format = nullptr;
  const OwnMemory* own_memory = nullptr;
};

}  // namespace saccade::backends
