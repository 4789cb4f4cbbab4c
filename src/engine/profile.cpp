#include "engine/profile.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "core/tensor.hpp"
#include "engine/engine_file.hpp"
#include "engine/names.hpp"
#include "graph/quantise/forms.hpp"

namespace saccade::engine {
namespace {

constexpr std::int64_t kInputElementLimit = std::int64_t{1} << 33;
constexpr std::array<std::string_view, 6> kPrecisionNames{"default", "fp32", "fp16", "bf16", "int8", "fp8"};

bool has_dynamic_batch(const graph::Port& port) {
  return !port.has_shape || (!port.shape.empty() && port.shape[0] < 0);
}

bool has_batch_of_one(const graph::Port& port) { return port.shape.size() > 1 && port.shape[0] == 1; }

Shape declared_shape(const graph::Port& port, const ModelFile& file) {
  Shape shape = port.shape;
  if (!shape.empty() && shape[0] < 0) shape[0] = 1;
  if (port.has_shape && std::ranges::none_of(shape, [](auto size) { return size < 0; })) return shape;
  std::string example;
  for (const std::int64_t size : port.has_shape ? shape : Shape{1, 3, -1, -1}) {
    example += fmt::format("{}{}", example.empty() ? "" : "x", size < 0 ? 224 : size);
  }
  fail("input '{}' of {} has dynamic sizes{}: fix them with --shape, such as --shape {}={}", port.name,
       file.path().string(), port.has_shape ? " " + to_string(port.shape) : "", port.name, example);
}

void check_given_shape(const Shape& given, const graph::Port& port, const ModelFile& file) {
  bool fits = !port.has_shape || given.size() == port.shape.size();
  for (std::size_t axis = has_batch_of_one(port) ? 1 : 0; fits && axis < port.shape.size(); ++axis) {
    fits = port.shape[axis] < 0 || port.shape[axis] == given[axis];
  }
  if (!fits || (has_batch_of_one(port) && given[0] == 0)) {
    fail("input '{}' of {} has the shape {}, not {}{}", port.name, file.path().string(), to_string(port.shape),
         to_string(given), file.engine() != nullptr ? "; an engine's sizes are fixed when it is built" : "");
  }
}

/// A vendor's file has a range of batches, so first sizes that agree are a batch, which may be split or padded.
bool gives_compiled_batch(const ModelFile& file, const EngineOptions& options) {
  std::set<std::int64_t> first_sizes;
  for (const graph::Port& port : file.inputs()) {
    if (!has_dynamic_batch(port)) continue;
    const auto given = options.shapes.find(port.name);
    first_sizes.insert(given == options.shapes.end() || given->second.empty() ? 1 : given->second[0]);
  }
  return file.compiled() != nullptr && first_sizes.size() == 1 && *first_sizes.begin() <= kBatchLimit;
}

/// A quantised model says itself which of its layers are in 8 bits, so back ends need only the precision of the rest.
Precision precision_of_floats(const ModelFile& file, Precision asked) {
  if (is_quantised(asked) && graph::quantise::quantised_precision(file.model()) != asked) {
    fail(
        "{0} is not quantised to {1}, and that takes samples: saccade build {0} -o FILE --precision {1} --calibration "
        "DIR",
        file.path().string(), precision_name(asked));
  }
  if (asked != Precision::Default && !is_quantised(asked)) return asked;
  return file.engine() != nullptr ? file.engine()->precision : Precision::Default;
}

/// For a batch of more than one, which the model has no dynamic size for.
void fit_fixed_batch(Profile& profile, const ModelFile& file) {
  const std::vector<graph::Port>& ports = file.inputs();
  for (std::size_t i = 0; i < ports.size(); ++i) profile.batched[i] = profile.batched[i] || has_batch_of_one(ports[i]);
  profile.exceeds_fixed_batch =
      std::find(profile.batched.begin(), profile.batched.end(), true) != profile.batched.end();
  if (profile.exceeds_fixed_batch) return;
  if (ports.empty() || profile.input_shapes[0].empty() || profile.input_shapes[0][0] != profile.max_batch) {
    fail("{} cannot take batches of up to {}: no input's first size is dynamic or 1", file.path().string(),
         profile.max_batch);
  }
  // The model is made for exactly the batch that is asked for, which then is a size like any other.
  profile.max_batch = 1;
}

}  // namespace

Profile Profile::for_one_item() const {
  Profile single = *this;
  single.max_batch = 1;
  single.exceeds_fixed_batch = false;
  return single;
}

Profile make_profile(const ModelFile& file, const EngineOptions& options) {
  const std::vector<graph::Port>& ports = file.inputs();
  const EngineFile* engine = file.engine();
  for (const auto& [name, shape] : options.shapes) {
    if (!index_named(ports, name)) fail("{} has no input '{}'; it has {}", file.path().string(), name, names_of(ports));
  }

  Profile profile;
  profile.precision = precision_of_floats(file, options.precision);
  std::int64_t max_batch = options.max_batch != 0 ? options.max_batch : engine != nullptr ? engine->max_batch : 1;
  const bool has_batch_range = engine != nullptr || gives_compiled_batch(file, options);
  bool any_dynamic_batch = false;
  for (const graph::Port& port : ports) {
    const auto given = options.shapes.find(port.name);
    if (given != options.shapes.end()) check_given_shape(given->second, port, file);
    Shape shape = given != options.shapes.end() ? given->second : declared_shape(port, file);
    // A dynamic first size need not be a batch: unless something says that it is, it is fixed as given.
    const bool says_batch = !shape.empty() && (has_batch_range || shape[0] == options.max_batch);
    if ((has_batch_of_one(port) || (has_dynamic_batch(port) && says_batch)) && shape[0] > 1) {
      max_batch = std::max(max_batch, std::exchange(shape[0], 1));
      profile.exceeds_fixed_batch = profile.exceeds_fixed_batch || has_batch_of_one(port);
    }
    profile.batched.push_back(has_dynamic_batch(port) && !shape.empty() && shape[0] == 1);
    any_dynamic_batch = any_dynamic_batch || profile.batched.back();
    profile.input_shapes.push_back(std::move(shape));
  }
  if (max_batch < 1 || max_batch > kBatchLimit) fail("a batch must be from 1 to {}, not {}", kBatchLimit, max_batch);
  profile.max_batch = static_cast<int>(max_batch);

  if (profile.max_batch > 1 && (!any_dynamic_batch || profile.exceeds_fixed_batch)) fit_fixed_batch(profile, file);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (element_count(profile.input_shapes[i]) > kInputElementLimit / profile.max_batch) {
      fail("input '{}' {} at batch {} is past the limit of {} elements", ports[i].name,
           to_string(profile.input_shapes[i]), profile.max_batch, kInputElementLimit);
    }
  }
  return profile;
}

backends::LoadRequest load_request(const Profile& profile, int ordinal, const EngineOptions& options) {
  return {.input_shapes = profile.input_shapes,
          .batched = profile.max_batch > 1 ? profile.batched : std::vector<bool>(profile.batched.size()),
          .max_batch = profile.max_batch,
          .precision = profile.precision,
          .ordinal = ordinal,
          .on_notice = options.on_notice ? options.on_notice : [](std::string_view) {},
          .aim = profile.aim,
          .options = options};
}

backends::BuildRequest build_request(const ModelFile& file, const Profile& profile, int ordinal,
                                     const EngineOptions& options) {
  return {load_request(profile, ordinal, options), file.model(), profile.exceeds_fixed_batch, profile.tunes_fully};
}

Tensor fitted_to(const graph::Port& port, Tensor tensor, const std::string& path, const EngineOptions& options) {
  if (tensor.dtype == port.dtype) return tensor;
  const std::string clash =
      fmt::format("{} holds {} and input '{}' is {}", path, name_of(tensor.dtype), port.name, name_of(port.dtype));
  if (is_float(tensor.dtype) != is_float(port.dtype)) fail("{}: convert it as the model expects", clash);
  Tensor result = is_float(port.dtype) ? Tensor::of_floats(tensor.shape, tensor.floats(), port.dtype)
                                       : Tensor::of_integers(tensor.shape, tensor.integers(), port.dtype);
  if (!is_float(port.dtype) && result.integers() != tensor.integers()) fail("{}, which its values do not fit", clash);
  notify(options, clash + ", so it is converted");
  return result;
}

void notify(const EngineOptions& options, std::string_view text) {
  if (options.on_notice) options.on_notice(text);
}

std::string_view precision_name(Precision precision) { return kPrecisionNames.at(static_cast<std::size_t>(precision)); }

std::optional<Precision> precision_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

std::string in_precision(Precision precision) {
  return precision == Precision::Default ? "" : fmt::format(" in {}", precision_name(precision));
}

std::string_view layout_name(TensorLayout layout) {
  constexpr std::array<std::string_view, 3> kNames{"", "nchw", "nhwc"};
  return kNames.at(static_cast<std::size_t>(layout));
}

std::string_view colour_name(ColourSpace colour) {
  constexpr std::array<std::string_view, 12> kNames{"",     "rgb",    "bgr",    "rgba", "grey", "nv12",
                                                    "nv21", "yuv444", "yuv422", "yuyv", "uyvy", "raw"};
  return kNames.at(static_cast<std::size_t>(colour));
}

}  // namespace saccade::engine
