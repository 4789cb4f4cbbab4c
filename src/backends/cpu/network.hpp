#pragma once

#include <memory>
#include <mutex>
#include <openvino/runtime/core.hpp>
#include <optional>
#include <span>
#include <vector>

#include "backends/backend.hpp"
#include "backends/cpu/rewrite.hpp"

namespace saccade::backends::cpu {

ov::Core& core();

/// OpenVINO's message on one line, without its trail of source locations.
std::string cause_of(const std::exception& error);

/// A model in OpenVINO, for the shapes and the range of batches of a request. Thread-safe.
class Network {
 public:
  explicit Network(const BuildRequest& request);

  [[nodiscard]] const Description& description() const { return description_; }
  [[nodiscard]] QuantisedLayers quantised_layers() const { return quantised_; }
  /// The model compiled for one run on all cores, or for many runs on a share each. Compiles on first use.
  [[nodiscard]] ov::CompiledModel compiled_for(Aim aim) const;

 private:
  friend class Run;

  [[nodiscard]] ov::CompiledModel compile(Aim aim) const;
  void describe_inputs(const BuildRequest& request);
  /// The outputs' largest shapes. The importer's facts serve where it has them, and else OpenVINO's inference.
  std::vector<TensorInfo> outputs_at(int batch, const graph::Model& model, const graph::ModelFacts& facts);
  void set_batch(const ov::Dimension& batch);

  Description description_;
  std::shared_ptr<ov::Model> model_;
  std::vector<RewrittenPort> inputs_;
  std::vector<RewrittenPort> outputs_;
  /// For each input, its place among OpenVINO's, which leaves out those that nothing reads.
  std::vector<std::optional<std::size_t>> slots_;
  ov::element::Type arithmetic_;
  QuantisedLayers quantised_ = QuantisedLayers::None;
  mutable std::mutex mutex_;
  mutable std::map<Aim, ov::CompiledModel> compiled_;
};

/// The memory for one run of a network at a time. Copying tensors in and out costs about a hundredth of a network's
/// time, and lets callers swap buffers without an allocation.
class Run {
 public:
  Run(const Network& network, Aim aim);

  /// A run for throughput is queued for whichever share of the cores is free. One for latency is done on return.
  void start(int batch, std::span<const TensorView> inputs);
  /// The outputs are as Execution::run() has them.
  void finish(std::span<TensorView> outputs);

 private:
  const Network* network_;
  ov::InferRequest request_;
  std::vector<ov::Tensor> inputs_;
  bool is_queued_;
  bool is_running_ = false;
  int batch_ = 0;
};

}  // namespace saccade::backends::cpu
