#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "backends/cuda/runtime/plan.hpp"
#include "gpu/kernel.hpp"
#include "graph/schedule/schedule.hpp"

// From a step to the kernels that could do it. Nothing here needs a GPU.
namespace saccade::backends::cuda {

struct Target {
  gpu::DeviceFacts facts;
  bool has_wgmma = false;
};

/// The distinct sources and weights of all of a program's plans. Thread-safe.
class KernelAssets {
 public:
  /// Gives the module's number.
  std::size_t add_source(gpu::Source source);
  /// For code that includes this back end's kernels/*.cuh.
  std::size_t add_source(std::string text);
  /// `pack` is called unless the same tensor has been added for the same `purpose`.
  Address add_weights(const Tensor& tensor, std::string_view purpose, const std::function<Tensor()>& pack);

  [[nodiscard]] const std::vector<gpu::Source>& sources() const { return sources_; }
  [[nodiscard]] std::size_t weight_bytes() const { return weight_bytes_; }
  /// The packed tensors by offset.
  std::map<std::int64_t, Tensor> take_weights() { return std::move(weights_); }

 private:
  std::mutex mutex_;
  std::vector<gpu::Source> sources_;
  std::map<std::string, std::size_t> source_numbers_;
  std::map<std::string, std::int64_t> offsets_;
  std::map<std::int64_t, Tensor> weights_;
  std::int64_t weight_bytes_ = 0;
};

/// What the makers of recipes work with.
struct CodegenContext {
  const Target& target;
  const graph::Schedule& schedule;
  KernelAssets& assets;
  /// A fused step then gets no recipe unless one promises to beat the steps that it is made of.
  bool is_trial = false;

  [[nodiscard]] const graph::Storage& storage_of(const graph::View& view) const {
    return schedule.storages[view.storage];
  }
  [[nodiscard]] Address address_of(const graph::View& view) const;
  /// Whether the view is rounded so coarsely that approximate functions do no harm.
  [[nodiscard]] bool is_coarse(const graph::View& view) const;
};

/// Fills in a Call whose kernel takes `Arguments`.
template <typename Arguments>
class CallMaker {
 public:
  Arguments arguments{};

  CallMaker() = default;
  /// Goes on with a call whose arguments are the first of these.
  template <typename Base>
  explicit CallMaker(const CallMaker<Base>& base) : pointers_(base.pointers()) {
    static_cast<Base&>(arguments) = base.arguments;
  }

  /// `field` is a member of `arguments`.
  PointerSlot slot(const void* field, const Address& address) const {
    return {static_cast<std::size_t>(static_cast<const char*>(field) - reinterpret_cast<const char*>(&arguments)),
            address};
  }
  void point(const void* field, const Address& address) { pointers_.push_back(slot(field, address)); }
  [[nodiscard]] const std::vector<PointerSlot>& pointers() const { return pointers_; }

  [[nodiscard]] Call call(const std::string& kernel, std::int64_t blocks, int threads,
                          std::int64_t shared_bytes = 0) const {
    return {.kernel = kernel,
            .grid = {static_cast<unsigned>(blocks), 1, 1},
            .threads = static_cast<unsigned>(threads),
            .shared_bytes = static_cast<unsigned>(shared_bytes),
            .arguments = gpu::bytes_of(arguments),
            .pointers = pointers_,
            .hints_position = hints_position()};
  }

 private:
  [[nodiscard]] std::optional<std::size_t> hints_position() const {
    if constexpr (requires { arguments.hints; }) return slot(&arguments.hints, {}).position;
    return std::nullopt;
  }

  std::vector<PointerSlot> pointers_;
};

/// A layer, and the recipes worth timing for it, the most promising first.
struct Choice {
  Layer layer;
  std::vector<Recipe> recipes;
};

Choice choice_for(const CodegenContext& context, const graph::Step& step);

Choice choice_for(const CodegenContext& context, const graph::MapStep& step);
Choice choice_for(const CodegenContext& context, const graph::GemmStep& step);
Choice choice_for(const CodegenContext& context, const graph::AttentionStep& step);
Choice choice_for(const CodegenContext& context, const graph::SortStep& step);
// A fused step has no recipe where it fits no kernel.
Choice choice_for(const CodegenContext& context, const graph::ChainStep& step);
Choice choice_for(const CodegenContext& context, const graph::PatchStep& step);
Choice choice_for(const CodegenContext& context, const graph::SqueezeStep& step);
Choice choice_for(const CodegenContext& context, const graph::PyramidStep& step);

/// The type that kernels call a dtype.
std::string_view type_name(DType dtype);
/// The same, or that of the codes where there is a quantisation.
std::string_view type_name(DType dtype, const std::optional<graph::Quantisation>& quantisation);
inline std::string_view type_name(const graph::View& view) { return type_name(view.dtype, view.quantisation); }
/// Refuses a tensor whose positions do not fit an int, as the hand-written kernels need.
void check_span(const graph::View& view);
std::int64_t suppress_scratch_bytes(const Shape& scores);

}  // namespace saccade::backends::cuda
