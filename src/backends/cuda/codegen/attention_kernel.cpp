// The recipes of an AttentionStep: kernels/attention_wgmma.cuh on Hopper, and kernels/attention.cuh anywhere.
#include <algorithm>

#include "backends/cuda/codegen/strided.hpp"
#include "backends/cuda/codegen/warpgroups.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

struct AttentionTiling {
  int warpgroups;
  int keys;
  int resident = 1;
};

class AttentionRecipes {
 public:
  AttentionRecipes(const CodegenContext& context, const graph::AttentionStep& step)
      : context_(context),
        step_(step),
        heads_(step.query.shape[0] * step.query.shape[1]),
        queries_(step.query.shape[2]),
        keys_(step.key.shape[2]),
        key_features_(step.key.shape[3]),
        value_features_(step.value.shape[3]),
        element_bytes_(static_cast<std::int64_t>(size_of(step.query.dtype))) {}

  [[nodiscard]] Choice choice() const {
    Choice choice{{.work = fmt::format("attention {}x{} {}>{} in {} heads", queries_, keys_, key_features_,
                                       value_features_, heads_),
                   .flops = 2.0 * static_cast<double>(heads_ * queries_) *
                            static_cast<double>(keys_ * (key_features_ + value_features_))}};
    if (context_.target.has_wgmma && suits_tma(step_.query) && suits_tma(step_.key) && suits_tma(step_.value)) {
      for (const AttentionTiling& tiling : wgmma_tilings()) add_wgmma_recipe(tiling, choice.recipes);
    }
    // Its many small blocks suit few queries, and hide the loads of a bias.
    if (choice.recipes.empty() || step_.bias || !fills_gpu(64) || queries_ <= 32) {
      choice.recipes.push_back(mma_recipe(4));
      if (!fills_gpu(64)) choice.recipes.push_back(mma_recipe(2));
    }
    return choice;
  }

 private:
  [[nodiscard]] std::int64_t items_of(int queries) const { return heads_ * ceil_div(queries_, queries); }
  [[nodiscard]] bool fills_gpu(int queries) const { return items_of(queries) >= context_.target.facts.multiprocessors; }

  static bool suits_tma(const graph::View& view) {
    return std::ranges::all_of(std::array{0, 1, 2},
                               [&](int axis) { return view.shape[axis] == 1 || view.strides[axis] > 0; });
  }

  /// Rows of 128 bytes where they leave little unused, and else of 64.
  [[nodiscard]] std::int64_t panel_features(std::int64_t features) const {
    return (round_up(features * element_bytes_, 64) % 128 == 0 ? 128 : 64) / element_bytes_;
  }
  [[nodiscard]] std::int64_t padded_bytes(std::int64_t features) const {
    return round_up(features, panel_features(features)) * element_bytes_;
  }

  /// The tile of at most `most` keys that takes least time, given that each costs about 32 keys more than it has.
  [[nodiscard]] int keys_of_tile(int most) const {
    return std::ranges::min({128, 112, 96, 64, 32}, {},
                            [&](int keys) { return keys > most ? INT64_MAX : ceil_div(keys_, keys) * (keys + 32); });
  }

  [[nodiscard]] std::vector<AttentionTiling> wgmma_tilings() const {
    // With 160 or 168 registers, the sums of more than 64 features leave room for the scores of 64 keys.
    const int keys = keys_of_tile(value_features_ > 64 || step_.bias ? 64 : 128);
    std::vector<AttentionTiling> tilings{{1, keys, 2}};
    if (queries_ > 64 && fills_gpu(64)) tilings.push_back({2, keys_of_tile(128)});
    if (queries_ > 128 && fills_gpu(128)) {
      // Whichever leaves fewer warpgroups without queries. Four have 112 registers.
      const bool takes_four =
          value_features_ <= 64 && !step_.bias && round_up(queries_, 256) * 5 < round_up(queries_, 192) * 4;
      tilings.push_back(takes_four ? AttentionTiling{4, keys_of_tile(64)} : AttentionTiling{3, keys});
    }
    std::ranges::reverse(tilings);
    return tilings;
  }

  template <typename Arguments>
  [[nodiscard]] CallMaker<Arguments> common_call() const {
    CallMaker<Arguments> maker;
    kernels::AttentionArguments& arguments = maker.arguments;
    set_strided(maker, arguments.query, context_, step_.query);
    set_strided(maker, arguments.key, context_, step_.key);
    set_strided(maker, arguments.value, context_, step_.value);
    set_strided(maker, arguments.result, context_, step_.result);
    if (step_.bias) set_strided(maker, arguments.bias, context_, *step_.bias);
    arguments.heads = static_cast<int>(step_.query.shape[1]);
    arguments.queries = static_cast<int>(queries_);
    arguments.keys = static_cast<int>(keys_);
    arguments.scale = step_.scale;
    arguments.zeroes_nan = step_.zeroes_nan ? 1 : 0;
    if (step_.result.quantisation) arguments.result_factor = 1 / step_.result.quantisation->scale;
    return maker;
  }

  [[nodiscard]] std::size_t add_source(const char* file, const char* kernel, const char* arguments,
                                       std::string_view config, int threads, int resident) const {
    return context_.assets.add_source(fmt::format(
        "#include \"kernels/{}.cuh\"\nstruct Config {{ static constexpr int {}, kKeyFeatures = {}, kValueFeatures = "
        "{}, "
        "kBiased = {:d}, kScalesLate = {:d}; }};\n"
        "extern \"C\" __global__ void __launch_bounds__({}, {}) attention(const __grid_constant__ {} arguments) {{\n"
        "  {}<{}, {}, {}, Config>(arguments).run();\n}}\n",
        file, config, key_features_, value_features_, step_.bias.has_value(), !step_.bias && step_.scale > 0, threads,
        resident, arguments, kernel, type_name(step_.query.dtype),
        type_name(step_.bias ? step_.bias->dtype : DType::Float32), type_name(step_.result)));
  }

  [[nodiscard]] Recipe mma_recipe(int warps) const {
    const auto pitch = [&](std::int64_t count) { return round_up(count, 16) * element_bytes_ + 16; };
    const std::int64_t shared_bytes =
        warps * 16 * pitch(key_features_) + 128 * (pitch(key_features_) + pitch(value_features_));
    return {
        fmt::format("mma {} queries", warps * 16),
        add_source("attention", "FusedAttention", "AttentionArguments", fmt::format("kWarps = {}", warps), warps * 32,
                   1),
        {common_call<kernels::AttentionArguments>().call("attention", items_of(warps * 16), warps * 32, shared_bytes)}};
  }

  [[nodiscard]] MapSlot map_of(const graph::View& view, int rows, const PointerSlot& pointer) const {
    MapSlot map{pointer, {view.shape.rbegin(), view.shape.rend()}};
    for (const int axis : {2, 1, 0}) {
      map.byte_strides.push_back((view.shape[axis] > 1 ? view.strides[axis] : view.shape[3]) * element_bytes_);
    }
    map.box = {static_cast<unsigned>(panel_features(view.shape[3])), static_cast<unsigned>(rows), 1, 1};
    return map;
  }

  void add_wgmma_recipe(const AttentionTiling& tiling, std::vector<Recipe>& recipes) const {
    // Enough to hide the way from device memory, even where an item has only two tiles.
    constexpr std::int64_t kMostSlots = 4;
    const gpu::DeviceFacts& facts = context_.target.facts;
    const int queries = tiling.warpgroups * 64;
    const std::int64_t fixed_bytes =
        kernels::kAttentionQuerySlots * (queries * padded_bytes(key_features_) + kSlotBarrierBytes) + kTurnBarrierBytes;
    const std::int64_t slot_bytes =
        tiling.keys * (padded_bytes(key_features_) + padded_bytes(value_features_)) + 2 * kSlotBarrierBytes;
    const std::int64_t slots =
        std::min((shared_bytes_for(facts, tiling.resident) - fixed_bytes) / slot_bytes, kMostSlots);
    if (slots < 2) return;

    auto maker = common_call<kernels::WgmmaAttentionArguments>();
    kernels::WgmmaAttentionArguments& arguments = maker.arguments;
    arguments.items = static_cast<int>(items_of(queries));
    arguments.items_per_head = divisor_of(ceil_div(queries_, queries));
    arguments.heads_per_image = divisor_of(arguments.heads);
    const bool is_alone = tiling.warpgroups > 1;
    const int threads = tiling.warpgroups * kWarpgroupThreads + (is_alone ? kWarpgroupThreads : 32);
    Call call = maker.call("attention", std::min(arguments.items, facts.multiprocessors * tiling.resident), threads,
                           fixed_bytes + slots * slot_bytes);
    for (const graph::View* view : {&step_.query, &step_.key, &step_.value}) {
      const PointerSlot pointer = maker.slot(&arguments.maps[call.maps.size()], context_.address_of(*view));
      call.maps.push_back(map_of(*view, view == &step_.query ? queries : tiling.keys, pointer));
    }
    const std::string config = fmt::format(
        "kWarpgroups = {}, kRegisters = {}, kKeys = {}, kSlots = {},  kKeyPanel = {}, kValuePanel = "
        "{}",
        tiling.warpgroups, is_alone ? consumer_registers(tiling.warpgroups) : 0, tiling.keys, slots,
        panel_features(key_features_), panel_features(value_features_));
    recipes.push_back(
        {fmt::format("wgmma {} queries by {} keys", queries, tiling.keys),
         add_source("attention_wgmma", "WgmmaAttention", "WgmmaAttentionArguments", config, threads, tiling.resident),
         {call}});
  }

  const CodegenContext& context_;
  const graph::AttentionStep& step_;
  std::int64_t heads_;  ///< Of all images.
  std::int64_t queries_;
  std::int64_t keys_;
  std::int64_t key_features_;
  std::int64_t value_features_;
  std::int64_t element_bytes_;
};

}  // namespace

Choice choice_for(const CodegenContext& context, const graph::AttentionStep& step) {
  return AttentionRecipes(context, step).choice();
}

}  // namespace saccade::backends::cuda
