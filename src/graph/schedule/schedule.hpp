#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/analysis/quantised.hpp"
#include "graph/graph.hpp"
#include "graph/schedule/view.hpp"

// An optimised graph as steps that read and write planned memory. A step is one kernel, or a few.
namespace saccade::graph {

struct Storage {
  enum class Kind : std::uint8_t { Arena, Constant, Input, Output };

  Kind kind = Kind::Arena;
  std::int64_t bytes = 0;
  std::int64_t place = 0;  ///< The offset in the arena, or the number of the input or output.
  std::shared_ptr<const Tensor> contents;
};

/// result[i...] = body, whose loads number the operands.
struct MapStep {
  Expr body;
  std::vector<View> operands;
  View result;
};

constexpr std::size_t kMostDestinations = 6;

/// An element-wise formula. Its loads have no indices: 0 is the element that it maps, and 1 + i is operands[i].
struct Formula {
  Expr body;
  std::vector<View> operands;
  unsigned enlarged = 0;  ///< A bit for each operand whose pixels serve 2 x 2 of the result's.
};

/// (x - mean) / sqrt(variance + epsilon) * scale + offset, over the channels of a pixel.
struct LayerNorm {
  float epsilon;
  std::vector<float> scale;
  std::vector<float> offset;
};

/// A convolution, with matrix multiplications as the 1x1 case. All views are (image, y, x, channel).
struct GemmStep {
  View input;
  // Of the result, also where that stays in the kernel. Other destinations get it converted.
  Shape shape;
  DType dtype = DType::Float32;
  std::optional<Quantisation> quantisation;
  Window window;
  std::int64_t groups = 1;
  std::shared_ptr<const Tensor> weights;            ///< [K,C/groups,R,S] or [C,K]. Null where there is `matrices`.
  std::shared_ptr<const Tensor> bias;               ///< May be null.
  std::shared_ptr<const FilterCodes> filter_codes;  ///< Null unless the input is quantised.
  std::optional<View> matrices;                     ///< (image, y, filter, channel): one for each line of pixels.
  Formula epilogue;                                 ///< Of the sum.
  std::vector<View> destinations;
  /// Whether to start at the last pixel, because the input was written forwards and its end is still in the cache.
  bool backwards = false;
  bool has_company = false;  ///< Another GEMM may run at the same time.

  // Only a fusion sets these. The first two apply to the input of a 1x1 GEMM.
  std::optional<LayerNorm> norm;
  std::optional<Formula> prologue;
  bool pools = false;  ///< The destinations get the greatest of each 2 x 2 pixels.

  /// Whether each pixel of the result follows from the same pixel of the input alone.
  [[nodiscard]] bool is_pointwise() const;
};

// The steps that fusions make. A view of a result that stays in the kernel has no storage.

/// Two or three GEMMs. Each but the first is pointwise, and reads the result of the one before.
struct ChainStep {
  std::vector<GemmStep> gemms;
};

/// One to three GEMMs, each of the result of the one before. `fill` computes the first's input, and `drain` may slide
/// over the last's result. Their results, and drain's operand 0, are (image, y, x, channel).
struct PatchStep {
  MapStep fill;
  std::vector<GemmStep> gemms;
  std::optional<MapStep> drain;
  Window drain_window;
};

/// A depthwise convolution, and the mean of each of its channels in each image.
struct SqueezeStep {
  MapStep depthwise;
  View means;    ///< (image, channel)
  View scratch;  ///< A Float32 for each channel of each strip that a thread takes, which limits their number.
};

/// Max pools of one tensor that keep its size. A pool of such a pool is one too, with the sum of their reaches.
struct PyramidStep {
  struct Level {
    View result;
    std::int64_t reach;  ///< From the middle of its square window to an edge.
  };

  View input;                 ///< (image, y, x, channel), and of the results' type.
  std::vector<Level> levels;  ///< By rising reach; at most kMostDestinations.
};

struct AttentionStep {
  View query, key, value, result;
  std::optional<View> bias;
  float scale;
  bool zeroes_nan;
};

struct SortStep {
  View keys, result;
  View scratch;  ///< kSortScratchBytes for each element of the result.
  bool descending;
};
constexpr std::int64_t kSortScratchBytes = 24;

struct SuppressStep {
  Suppress settings;
  View boxes, scores, result, scratch;
  std::optional<View> iou_threshold;
};

/// Raises winners[positions[i]] to i.
struct ClaimStep {
  View positions, winners;
};

struct Step {
  std::string name;
  std::variant<MapStep, GemmStep, AttentionStep, SortStep, SuppressStep, ClaimStep, ChainStep, PatchStep, SqueezeStep,
               PyramidStep>
      work;
  std::vector<int> after;  ///< The earlier steps that it waits for; none follows from the others.
};

/// Those that have a storage.
void for_each_view(const Step& step, const std::function<void(const View&, bool is_written)>& visitor);
/// Its bodies, epilogues and prologues.
std::vector<Expr> formulas_of(const Step& step);

struct Schedule {
  std::vector<Storage> storages;
  std::vector<Step> steps;
  std::int64_t arena_bytes = 0;
};

struct ScheduleOptions {
  DType half = DType::Float16;  ///< As optimize() was given.
  bool reuse_memory = true;     ///< Without it, every step's result can be read afterwards.
  std::function<std::int64_t(const Shape& scores)> suppress_scratch_bytes;
};

/// For a graph from optimize().
Schedule make_schedule(const Graph& graph, const ScheduleOptions& options);

/// Gives the steps their order, and the storages their places in the arena. It may be done again after a change.
void plan_memory(Schedule& schedule, bool reuse);

}  // namespace saccade::graph
