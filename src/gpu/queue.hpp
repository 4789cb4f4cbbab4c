#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gpu/kernel.hpp"

namespace saccade::gpu {

/// Takes GPU work in order, to run it now (Stream) or to record it (GraphBuilder).
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void launch(const Launch& launch) = 0;
  /// Either side may be host, pinned or device memory; a graph takes no pageable memory.
  virtual void copy(void* destination, const void* source, std::size_t bytes) = 0;
};

class Stream final : public Queue {
 public:
  explicit Stream(const Device& device);
  /// Somebody else's stream, which must outlive this.
  Stream(const Device& device, void* handle) : device_(&device), stream_(std::shared_ptr<void>(), handle) {}

  void launch(const Launch& launch) override;
  void copy(void* destination, const void* source, std::size_t bytes) override;
  void fill(void* destination, std::byte value, std::size_t bytes);
  void synchronize() const;

  [[nodiscard]] const Device& device() const { return *device_; }
  [[nodiscard]] void* handle() const { return stream_.get(); }

 private:
  const Device* device_;
  std::shared_ptr<void> stream_;
};

/// Measures the GPU's time between two points of a stream.
class Stopwatch {
 public:
  explicit Stopwatch(const Stream& stream);
  void start();
  void stop();
  /// Waits for the stop.
  [[nodiscard]] double microseconds() const;

 private:
  const Stream* stream_;
  std::shared_ptr<void> start_;
  std::shared_ptr<void> stop_;
};

/// A CUDA graph, ready to run. It keeps its kernels loaded.
class Graph {
 public:
  void launch(const Stream& stream) const;

 private:
  friend class GraphBuilder;
  Graph() = default;
  std::vector<Kernel> kernels_;
  std::shared_ptr<void> executable_;
};

enum class Repeat : bool { Once, While };

/// Records a CUDA graph. New work depends on the frontier and then becomes the frontier, so plain use gives a chain.
/// From sm_90, an edge between two kernels is programmatic: the second may start while the first still runs.
class GraphBuilder final : public Queue {
 public:
  using Node = void*;

  explicit GraphBuilder(const Device& device);

  void launch(const Launch& launch) override;
  void copy(void* destination, const void* source, std::size_t bytes) override;

  [[nodiscard]] const std::vector<Node>& frontier() const { return frontier_; }
  void set_frontier(std::vector<Node> nodes) { frontier_ = std::move(nodes); }

  /// Calls record(0) ... record(count - 1), whose work does not depend on each other's.
  void side_by_side(int count, const std::function<void(int)>& record) {
    const std::vector<Node> start = frontier_;
    std::vector<Node> ends;
    for (int branch = 0; branch < count; ++branch) {
      frontier_ = start;
      record(branch);
      ends.insert(ends.end(), frontier_.begin(), frontier_.end());
    }
    if (count > 0) frontier_ = std::move(ends);
  }

  /// A flag that is 0 when the graph starts. Kernels set it with set_condition(), and one run_on() reads it.
  [[nodiscard]] std::uint64_t add_condition() const;
  /// What `record` adds to the builder that it is given runs if the condition is set: once, or until it is cleared.
  void run_on(std::uint64_t condition, Repeat repeat, const std::function<void(GraphBuilder&)>& record);

  [[nodiscard]] Graph instantiate() const;

 private:
  GraphBuilder(const Device& device, std::shared_ptr<void> graph) : device_(&device), graph_(std::move(graph)) {}
  void append(Node node, bool starts_early = false);

  const Device* device_;
  std::shared_ptr<void> graph_;
  std::vector<Node> frontier_;
  std::vector<Kernel> kernels_;
  bool has_priorities_ = false;  ///< Without any, a graph takes its stream's.
};

}  // namespace saccade::gpu
