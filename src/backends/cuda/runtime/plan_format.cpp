// A stored program is the length of its blueprint, the blueprint as CBOR, and the weights.
#include <cstring>
#include <nlohmann/json.hpp>

#include "backends/cuda/runtime/plan.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/tensor.hpp"

namespace {

template <typename Bytes>
nlohmann::json binary_of(const Bytes& bytes) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return nlohmann::json::binary({first, first + bytes.size()});
}

}  // namespace

template <>
struct nlohmann::adl_serializer<std::vector<std::byte>> {
  static void to_json(json& target, const std::vector<std::byte>& bytes) { target = binary_of(bytes); }
  static void from_json(const json& source, std::vector<std::byte>& bytes) {
    const auto stored = std::as_bytes(std::span(source.get_binary()));
    bytes.assign(stored.begin(), stored.end());
  }
};

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& target, const std::optional<T>& value) { target = value ? json(*value) : json(); }
  static void from_json(const json& source, std::optional<T>& value) {
    value = source.is_null() ? std::nullopt : std::optional(source.get<T>());
  }
};

namespace saccade {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorInfo, name, dtype, shape, batched)

namespace gpu {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Im2colWalk, lower_corner, upper_corner, strides, channels, pixels)
}

namespace ops {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NmsProblem, images, classes, count, limit, iou_threshold, score_threshold,
                                   has_score_threshold, centre_boxes, any_corners, divides, offset)
}

namespace backends {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Description, precision, max_batch, inputs, outputs, weight_bytes, arena_bytes)

namespace cuda {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, space, port, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PointerSlot, position, address)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MapSlot, pointer, sizes, byte_strides, box, walk)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Call, kernel, grid, threads, shared_bytes, cluster, arguments, pointers, maps,
                                   starts_early)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NmsCall, problem, boxes, scores, rows, workspace, iou_threshold)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, description, module, calls, nms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layer, name, work, flops, bytes, recipe, after, is_8_bit, is_urgent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, batch, layers, microseconds, is_chain)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RaggedOutput, output, axis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Blueprint, description, ragged, plans)

namespace {

void require_stored(bool holds, std::string_view what) {
  if (!holds) fail("the stored GPU program is damaged: it has {}", what);
}

/// The library reads CBOR by recursion, and without a limit.
void check_cbor_depth(std::string_view bytes) {
  constexpr std::size_t kDeepest = 16;
  enum : std::uint8_t { Bytes = 2, Text, List, Map, Tag };
  for (std::vector<std::uint64_t> items_left{1}; !items_left.empty() && !bytes.empty();) {
    if (items_left.back()-- == 0) {
      items_left.pop_back();
      continue;
    }
    const auto take = [&](std::uint64_t count) {
      const std::string_view taken = bytes.substr(0, count);
      bytes.remove_prefix(taken.size());
      return taken;
    };
    const unsigned head = static_cast<unsigned char>(take(1)[0]);
    const unsigned kind = head >> 5;
    const unsigned code = head & 31;
    require_stored(kind != Tag && code < 28 && items_left.size() <= kDeepest, "values nested too deeply");
    std::uint64_t number = code < 24 ? code : 0;
    for (const unsigned char byte : take(code < 24 ? 0 : 1 << (code - 24))) number = number << 8 | byte;
    if (kind == Bytes || kind == Text) take(number);
    if (kind != List && kind != Map) continue;
    require_stored(number <= bytes.size(), "a list that is cut off");
    items_left.push_back(kind == Map ? 2 * number : number);
  }
}

void check_stored_ports(const Blueprint& blueprint) {
  const Description& description = blueprint.description;
  require_stored(description.precision <= Precision::Bf16, "an unknown precision");
  for (const auto* ports : {&description.inputs, &description.outputs}) {
    for (const TensorInfo& port : *ports) {
      require_stored(port.dtype <= DType::Bool && !(port.batched && port.shape.empty()), "an impossible tensor");
      element_count({description.max_batch, element_count(port.shape)});
    }
  }
  for (const auto [output, axis] : blueprint.ragged) {
    require_stored(output >= 0 && output < std::ssize(description.outputs) && axis >= 0 &&
                       axis < std::ssize(description.outputs[output].shape),
                   "a size for an axis that does not exist");
  }
}

void check_stored_recipe(const Recipe& recipe, const Blueprint& blueprint) {
  const auto check_address = [&](const Address& address) {
    const Description& description = blueprint.description;
    const std::size_t ports = address.space == Address::Space::Input
                                  ? description.inputs.size()
                                  : description.outputs.size() + blueprint.ragged.size();
    require_stored(address.space < Address::Space::Input || static_cast<std::size_t>(address.port) < ports,
                   "a pointer to a tensor that does not exist");
  };
  require_stored(recipe.module < blueprint.modules.size(), "a layer without code");
  for (const Call& call : recipe.calls) {
    const auto check_slot = [&](const PointerSlot& slot, std::size_t size) {
      require_stored(size <= call.arguments.size() && slot.position <= call.arguments.size() - size,
                     "a pointer outside a kernel's arguments");
      check_address(slot.address);
    };
    for (const PointerSlot& slot : call.pointers) check_slot(slot, sizeof(void*));
    for (const MapSlot& map : call.maps) check_slot(map.pointer, sizeof(gpu::TensorMap));
  }
  if (const std::optional<NmsCall>& nms = recipe.nms) {
    for (const Address& address : {nms->boxes, nms->scores, nms->rows, nms->workspace}) check_address(address);
    if (nms->iou_threshold) check_address(*nms->iou_threshold);
  }
}

/// All that the host uses as an index. What the machine code does cannot be checked.
void check_stored(const Blueprint& blueprint) {
  constexpr int kFarPastAnyBatch = 1 << 16;
  const int max_batch = blueprint.description.max_batch;
  require_stored(max_batch >= 1 && max_batch < kFarPastAnyBatch, "an impossible batch");
  check_stored_ports(blueprint);
  for (const Plan& plan : blueprint.plans) {
    require_stored(plan.batch >= 1 && plan.batch <= max_batch, "an impossible batch");
    for (int i = 0; i < std::ssize(plan.layers); ++i) {
      for (const int earlier : plan.layers[i].after) require_stored(earlier >= 0 && earlier < i, "layers out of order");
      check_stored_recipe(plan.layers[i].recipe, blueprint);
    }
  }
}

}  // namespace

std::string serialize(const Blueprint& blueprint) {
  nlohmann::json tree = blueprint;
  tree["modules"] = nlohmann::json::array();
  for (const std::string& code : blueprint.modules) tree["modules"].push_back(binary_of(code));
  std::string bytes(sizeof(std::uint64_t), '\0');
  nlohmann::json::to_cbor(tree, bytes);
  const std::uint64_t length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  bytes.resize(bytes.size() + blueprint.description.weight_bytes);
  return bytes;
}

Blueprint deserialize(std::string_view bytes, std::string_view& weights) try {
  std::uint64_t length = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&length), sizeof length));
  check_cbor_depth(bytes.substr(0, length));
  const nlohmann::json tree = nlohmann::json::from_cbor(bytes.substr(0, length));
  check_whole_numbers(tree, {"flops", "bytes", "microseconds", "iou_threshold", "score_threshold"});
  auto blueprint = tree.get<Blueprint>();
  for (const nlohmann::json& code : tree.at("modules")) {
    blueprint.modules.emplace_back(reinterpret_cast<const char*>(code.get_binary().data()), code.get_binary().size());
  }
  weights = bytes.substr(std::min<std::size_t>(length, bytes.size()));
  if (weights.size() != blueprint.description.weight_bytes) fail("the stored GPU program's weights are incomplete");
  check_stored(blueprint);
  return blueprint;
} catch (const nlohmann::json::exception& error) {
  fail("the stored GPU program is damaged: {}", error.what());
}

}  // namespace cuda
}  // namespace backends
}  // namespace saccade
