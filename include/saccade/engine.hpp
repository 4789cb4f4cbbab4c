#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "saccade/error.hpp"
#include "saccade/tensor.hpp"

namespace saccade {

namespace backends {
class Program;
}

class Engine;

namespace engine {
Engine engine_of(std::shared_ptr<const backends::Program> program);
}

enum class Precision : std::uint8_t {
  Default,  ///< FP16 on a GPU, FP32 on the CPU.
  Fp32,
  Fp16,
  Bf16,
  // These two are for build(), which calibrates. A quantised model runs in its own with no option.
  Int8,
  Fp8,
};

/// What a tensor's integers stand for: (integer - zero_point) * scale.
struct Quantisation {
  float scale = 1;
  std::int64_t zero_point = 0;

  bool operator==(const Quantisation&) const = default;
};

struct EngineOptions {
  /// "auto", "cpu", or one of "cuda", "tensorrt" and "axera", which may end in ":N". Only "auto" ever falls back.
  std::string device = "auto";
  Precision precision = Precision::Default;
  /// Runs may then have any batch from 1 to this. 0 means an engine file's own, or else 1.
  int max_batch = 0;
  /// Fixes the dynamic sizes of inputs, by name.
  std::map<std::string, Shape> shapes;
  /// Receives one-line remarks meant for the user, such as which device was chosen and why.
  std::function<void(std::string_view)> on_notice;
  /// For the integer outputs of an .axmodel, by name, since the file does not record it.
  std::map<std::string, Quantisation> quantisation;
};

enum class TensorLayout : std::uint8_t { Unknown, Nchw, Nhwc };

/// The pixels that an input was compiled for. NV12 and NV21 have the shape [N, H * 3 / 2, W, 1].
enum class ColourSpace : std::uint8_t { Unknown, Rgb, Bgr, Rgba, Grey, Nv12, Nv21, Yuv444, Yuv422, Yuyv, Uyvy, Raw };

struct TensorInfo {
  std::string name;
  DType dtype = DType::Float32;
  /// At the smallest batch. Where a size depends on the data, this is its upper bound, or -1 if none is known.
  Shape shape;
  /// Whether the first size grows with the batch.
  bool batched = false;
  /// Only a compiled model records these two.
  TensorLayout layout = TensorLayout::Unknown;
  ColourSpace colour = ColourSpace::Unknown;
  /// An input that has it takes the integers. An output that has it arrives converted, as float32.
  std::optional<Quantisation> quantisation;
  /// The kind of memory that the device uses in place. Tensors elsewhere are copied.
  Memory memory = Memory::Host;
};

/// A loaded model. It is immutable, cheap to copy, and may be shared between threads.
class Engine {
 public:
  /// `model` is an ONNX file, an engine file, or a model that a vendor's tool has compiled.
  explicit Engine(const std::filesystem::path& model, const EngineOptions& options = {});

  [[nodiscard]] const std::vector<TensorInfo>& inputs() const;
  [[nodiscard]] const std::vector<TensorInfo>& outputs() const;
  [[nodiscard]] int max_batch() const;
  /// Such as "cpu" or "cuda:0".
  [[nodiscard]] const std::string& device() const;
  /// Of a quantised model, that of its layers in floats.
  [[nodiscard]] Precision precision() const;

 private:
  friend class Context;
  friend Engine engine::engine_of(std::shared_ptr<const backends::Program> program);
  Engine() = default;

  std::shared_ptr<const backends::Program> program_;
};

/// The state of one execution of an Engine. Make it once and reuse it, from one thread at a time.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Makes later runs read an input from, or write an output to, the caller's memory.
  /// Every input must be bound, and together they set the batch. Outputs may be left to the context.
  /// NPU memory must be a Buffer's, and is kept alive for as long as it is bound.
  void bind(std::string_view name, const TensorView& tensor);

  /// Runs the model and waits for it.
  void run();
  /// Like run(), in the order of `stream`, a cudaStream_t of the engine's GPU (null is the default stream). It does not
  /// wait if every tensor is bound to CUDA memory and no size depends on the data. Until the stream has finished this
  /// run, use the context on no other.
  void enqueue(void* stream);

  /// An output of the last run: the bound memory, or else host or pinned memory that the next run overwrites.
  [[nodiscard]] const TensorView& output(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace saccade
