#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "gpu/tensor_map.hpp"
#include "ops/nms/problem.hpp"

// A built network: launches whose pointers are still relative, so that it can be stored and bound to any memory.
namespace saccade::backends::cuda {

struct Address {
  /// Overflow is where a layer reports to OverflowFlags. A recipe leaves the offset to assign_overflow_flags().
  enum class Space : std::uint8_t { Arena, Weights, Overflow, Input, Output };

  Space space = Space::Arena;
  int port = 0;
  std::int64_t offset = 0;
};

/// A pointer at byte `position` of a kernel's arguments.
struct PointerSlot {
  std::size_t position = 0;
  Address address;
};

/// A tensor map there. It copies boxes, or, if `box` is empty, walks as `walk` says.
struct MapSlot {
  PointerSlot pointer;
  std::vector<std::uint64_t> sizes;
  std::vector<std::uint64_t> byte_strides;
  std::vector<std::uint32_t> box;
  gpu::Im2colWalk walk{};
};

struct Call {
  std::string kernel;
  std::array<unsigned, 3> grid{1, 1, 1};
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned cluster = 1;
  std::vector<std::byte> arguments;
  std::vector<PointerSlot> pointers;
  std::vector<MapSlot> maps;
  bool starts_early = false;  ///< As in gpu::Launch.
  /// Where the arguments have kernels::LaunchHints, which the build fills in. It is not stored.
  std::optional<std::size_t> hints_position;
};

struct NmsCall {
  ops::NmsProblem problem;  ///< Without its pointers.
  Address boxes, scores, rows, workspace;
  std::optional<Address> iou_threshold;  ///< Where it is an input of the graph.
};

/// One way to do a step: calls to the kernels of one module, in order.
struct Recipe {
  std::string description;
  std::size_t module = 0;
  std::vector<Call> calls;
  std::optional<NmsCall> nms;
};

struct Layer {
  std::string name;
  std::string work;
  double flops = 0;
  double bytes = 0;
  Recipe recipe;
  std::vector<int> after;
  bool is_8_bit = false;   ///< Tensor cores multiply such inputs at twice the rate.
  bool is_urgent = false;  ///< As in gpu::Launch.
};

/// The network at one batch size.
struct Plan {
  int batch = 1;
  std::int64_t arena_bytes = 0;  ///< It is not stored.
  std::vector<Layer> layers;
  double microseconds = 0;
  bool is_chain = false;  ///< Its layers run faster one after the other than side by side.
};

/// An output whose size along `axis` depends on the data.
struct RaggedOutput {
  int output = 0;
  int axis = 0;
};

/// All of a program but its weights.
struct Blueprint {
  Description description;
  std::vector<RaggedOutput> ragged;  ///< Their sizes are further Int64 outputs, after the description's.
  std::vector<std::string> modules;  ///< Machine code.
  /// By rising batch. Either the items of a batch are independent, or there is a plan for every batch.
  std::vector<Plan> plans;
};

/// Changes whenever stored plans would mean something else, which has older engine files rebuilt.
constexpr int kPlanFormat = 4;

/// The last `weight_bytes` of the result are room for the weights.
std::string serialize(const Blueprint& blueprint);
/// `weights` is left pointing into `bytes`.
Blueprint deserialize(std::string_view bytes, std::string_view& weights);

}  // namespace saccade::backends::cuda
