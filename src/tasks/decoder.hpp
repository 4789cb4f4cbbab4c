#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/queue.hpp"
#include "ops/regions/device_batch.hpp"
#include "saccade/tasks.hpp"

// From a network's outputs to rows of results. This is all that a stage knows of a family.
namespace saccade::tasks {

/// What was found in one region.
struct Findings {
  std::span<const float> rows;
  std::span<Mask> masks{};  ///< One for each row, if the layout has them, over the whole picture. They may be moved.
};

/// Decodes on the CPU, for one thread.
class HostDecoding {
 public:
  virtual ~HostDecoding() = default;
  /// `outputs` are one region's, with their true sizes. The findings last until the next call.
  virtual Findings decode(std::span<const TensorView> outputs, const ops::Region& region,
                          const Thresholds& thresholds) = 0;
};

/// Decodes in a CUDA graph, and owns the workspace. Of the graphs that it has been recorded in, one runs at a time.
class GraphDecoding {
 public:
  virtual ~GraphDecoding() = default;
  virtual void record(gpu::GraphBuilder& graph, const ops::DeviceBatch& batch, const Thresholds& thresholds) = 0;
  /// After a run. True if results did not fit and there is more room now: the batch is recorded and run again.
  virtual bool grow(int /*count*/) { return false; }
  /// After a run, for Findings.
  virtual std::span<Mask> masks(int /*item*/, int /*rows*/, const ops::Region& /*region*/) { return {}; }
};

/// For one network at one input size. Immutable. Thresholds always have a score, and a max_results of 0 means all.
class Decoder {
 public:
  virtual ~Decoder() = default;
  [[nodiscard]] virtual ops::RowLayout layout() const = 0;
  /// For one region, whatever the thresholds.
  [[nodiscard]] virtual int most_rows() const = 0;
  /// Whether every part has a place, however low its confidence, so that `peak` only hides some.
  [[nodiscard]] virtual bool places_hidden_keypoints() const { return true; }
  [[nodiscard]] virtual std::unique_ptr<HostDecoding> on_host() const = 0;
  /// Null where it cannot be done in a graph.
  [[nodiscard]] virtual std::unique_ptr<GraphDecoding> in_graph(const gpu::Device& device, int batch) const = 0;
};

}  // namespace saccade::tasks
