// What all makers of recipes share, and the steps that have one hand-written kernel each.
#include "backends/cuda/codegen/recipes.hpp"

#include <algorithm>
#include <limits>

#include "backends/cuda/codegen/strided.hpp"
#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/numeric.hpp"
#include "graph/dump.hpp"
#include "ops/nms/nms.hpp"

std::span<const saccade::EmbeddedFile> cuda_backend_kernels();

namespace saccade::backends::cuda {
namespace {

ops::NmsProblem nms_problem(const Shape& scores) {
  return {.images = static_cast<int>(scores[0]),
          .classes = static_cast<int>(scores[1]),
          .count = static_cast<int>(scores[2])};
}

Choice choice_for(const CodegenContext& context, const graph::SuppressStep& step) {
  check_span(step.scores);
  ops::NmsProblem problem = nms_problem(step.scores.shape);
  problem.limit = static_cast<int>(step.settings.limit);
  problem.iou_threshold = step.settings.iou_threshold;
  problem.score_threshold = step.settings.score_threshold.value_or(0);
  problem.has_score_threshold = step.settings.score_threshold.has_value();
  problem.centre_boxes = step.settings.centre_boxes;
  problem.any_corners = problem.divides = !step.settings.mmcv_overlap;
  problem.offset = step.settings.offset;
  NmsCall call{problem, context.address_of(step.boxes), context.address_of(step.scores),
               context.address_of(step.result), context.address_of(step.scratch)};
  if (step.iou_threshold) call.iou_threshold = context.address_of(*step.iou_threshold);
  return {{.work = "nms " + to_string(step.scores.shape)},
          {{"greedy", context.assets.add_source(ops::cuda_nms_source()), {}, call}}};
}

Choice choice_for(const CodegenContext& context, const graph::ClaimStep& step) {
  constexpr int kThreads = 256;
  check_span(step.positions);
  check_span(step.winners);
  CallMaker<kernels::ClaimArguments> maker;
  maker.point(&maker.arguments.positions, context.address_of(step.positions));
  maker.point(&maker.arguments.winners, context.address_of(step.winners));
  maker.arguments.updates = static_cast<int>(element_count(step.positions.shape));
  maker.arguments.places = static_cast<int>(element_count(step.winners.shape));
  const Call call = maker.call("claim", ceil_div(maker.arguments.updates, kThreads), kThreads);
  return {{.work = "scatter " + to_string(step.positions.shape)},
          {{"atomic", context.assets.add_source("#include \"kernels/claim.cuh\"\n"), {call}}}};
}

void check_type(const graph::View& view, const gpu::DeviceFacts& facts) {
  constexpr int kFirstWithFloat8 = 89;
  if (view.quantisation && view.quantisation->code == graph::Quantisation::Code::Float8 &&
      facts.capability < kFirstWithFloat8) {
    fail("it is in FP8, which needs sm_{} or later, and this GPU is sm_{}; use INT8 or FP16", kFirstWithFloat8,
         facts.capability);
  }
}

}  // namespace

std::size_t KernelAssets::add_source(gpu::Source source) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = source_numbers_.try_emplace(source.text, sources_.size());
  if (is_new) {
    graph::dump(fmt::format("kernel-{}.cu", content_hash(source.text)), [&] { return source.text; });
    sources_.push_back(std::move(source));
  }
  return entry->second;
}

std::size_t KernelAssets::add_source(std::string text) {
  return add_source(gpu::Source{std::move(text), cuda_backend_kernels()});
}

Address KernelAssets::add_weights(const Tensor& tensor, std::string_view purpose, const std::function<Tensor()>& pack) {
  const std::string key =
      fmt::format("{} {}{} {}", purpose, name_of(tensor.dtype), to_string(tensor.shape), content_hash(tensor.bytes));
  std::unique_lock lock(mutex_);
  if (!offsets_.contains(key)) {
    lock.unlock();
    Tensor packed = pack();
    lock.lock();
    if (offsets_.try_emplace(key, weight_bytes_).second) {
      const std::int64_t room = round_up(std::ssize(packed.bytes) + 1, 256);
      weights_.emplace(std::exchange(weight_bytes_, weight_bytes_ + room), std::move(packed));
    }
  }
  return {Address::Space::Weights, 0, offsets_.at(key)};
}

Address CodegenContext::address_of(const graph::View& view) const {
  using Kind = graph::Storage::Kind;
  const graph::Storage& storage = storage_of(view);
  Address address{Address::Space::Arena, 0, storage.place};
  if (storage.kind == Kind::Constant) {
    address = assets.add_weights(*storage.contents, "plain", [&] { return *storage.contents; });
  } else if (storage.kind != Kind::Arena) {
    address = {storage.kind == Kind::Input ? Address::Space::Input : Address::Space::Output,
               static_cast<int>(storage.place)};
  }
  address.offset += view.byte_offset();
  return address;
}

bool CodegenContext::is_coarse(const graph::View& view) const {
  return is_float(view.value_dtype()) && size_of(view.dtype) <= 2 &&
         (view.storage < 0 || storage_of(view).kind == graph::Storage::Kind::Arena);
}

Choice choice_for(const CodegenContext& context, const graph::Step& step) try {
  for_each_view(step, [&](const graph::View& view, bool) { check_type(view, context.target.facts); });
  Choice choice = std::visit([&](const auto& work) { return choice_for(context, work); }, step.work);
  choice.layer.name = step.name;
  choice.layer.after = step.after;
  for_each_view(step, [&](const graph::View& view, bool) { choice.layer.bytes += view.bytes(); });
  return choice;
} catch (const Error& error) {
  fail("layer {} cannot run on the GPU: {}", step.name, error.what());
}

std::string_view type_name(DType dtype) {
  static constexpr std::array kNames{"float", "f16", "bf16", "double", "i8",  "i16", "i32",
                                     "i64",   "u8",  "u16",  "u32",    "u64", "u8"};
  static_assert(kNames.size() == static_cast<std::size_t>(DType::Bool) + 1);
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::string_view type_name(DType dtype, const std::optional<graph::Quantisation>& quantisation) {
  static constexpr std::array kCodes{"qi8", "qu8", "e4m3"};
  return quantisation ? kCodes.at(static_cast<std::size_t>(quantisation->code)) : type_name(dtype);
}

void check_span(const graph::View& view) {
  // The margin is for the last tile, which may reach past the end.
  constexpr std::int64_t kMost = std::numeric_limits<int>::max() - (1 << 24);
  if (view.span() > kMost)
    fail("a tensor of {} is past the limit of {} elements; use a smaller batch", to_string(view.shape), kMost);
}

std::int64_t suppress_scratch_bytes(const Shape& scores) {
  ops::NmsProblem problem = nms_problem(scores);
  problem.limit = problem.count;
  return static_cast<std::int64_t>(ops::cuda_nms_workspace_bytes(problem));
}

}  // namespace saccade::backends::cuda
