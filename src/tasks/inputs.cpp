#include "tasks/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/compiled_model.hpp"
#include "core/error.hpp"

namespace saccade::tasks {
namespace {

bool holds_two_sides(std::string_view name) {
  return name == Inputs::kTargetSize || name == Inputs::kImageShape || name == Inputs::kScaleFactor;
}

bool is_channel_count(std::int64_t size) { return size == 1 || size == 3; }

/// None for a colour space that tasks do not make.
std::optional<Yuv> yuv_of(ColourSpace colour) {
  using enum ColourSpace;
  if (colour == Nv12) return Yuv::Nv12;
  if (colour == Nv21) return Yuv::Nv21;
  if (colour == Unknown || colour == Rgb || colour == Bgr || colour == Grey) return Yuv::None;
  return std::nullopt;
}

}  // namespace

Inputs::Inputs(const engine::ModelFile& file, const Card& card)
    : file_(file), model_(file.path().string()), ports_(file.inputs()) {
  const auto is_picture = [](const graph::Port& port) {
    return !holds_two_sides(port.name) && port.name != kPixelMask;
  };
  const auto refuse = [&](std::string_view wanted) {
    std::vector<std::string> found;
    for (const graph::Port& port : ports_) {
      found.push_back(fmt::format("'{}' {} {}", port.name, name_of(port.dtype), to_string(port.shape)));
    }
    fail("{} does not take a picture, which needs {}: its inputs are {}", model_, wanted,
         found.empty() ? "none" : fmt::to_string(fmt::join(found, ", ")));
  };
  if (std::ranges::count_if(ports_, is_picture) != 1) refuse("one input");
  picture_ = std::ranges::find_if(ports_, is_picture) - ports_.begin();
  graph::Port& port = ports_[picture_];
  if (port.dtype != DType::Float32 && port.dtype != DType::Float16 && port.dtype != DType::UInt8) {
    refuse("float32, float16 or uint8");
  }
  if (!port.has_shape) port.shape = {1, 3, -1, -1};
  if (port.shape.size() != 3 && port.shape.size() != 4) refuse("rank 3 or 4");
  if (std::ranges::count(port.shape, 0) != 0) refuse("sizes above 0");
  if (port.shape.size() == 4) batch_ = std::max<std::int64_t>(port.shape[0], 1);

  TensorLayout layout = TensorLayout::Unknown;
  if (const backends::CompiledModel* compiled = file.compiled()) {
    layout = compiled->inputs[picture_].layout;
    colour_ = compiled->inputs[picture_].colour;
    is_axmodel_ = compiled->backend == "axera";
  }
  if (!yuv_of(colour_)) refuse("a model compiled for RGB, BGR, grey, NV12 or NV21");

  // A compiler records its default layout unless it is told another, so the shape counts first.
  const auto sizes = std::span(port.shape).last(3);
  channels_last_ = is_channel_count(sizes[2]) && (!is_channel_count(sizes[0]) || layout == TensorLayout::Nhwc);
  const std::int64_t channels = sizes[channels_last_ ? 2 : 0];
  const std::int64_t height = std::max<std::int64_t>(sizes[channels_last_ ? 0 : 1], 0);
  const std::int64_t width = std::max<std::int64_t>(sizes[channels_last_ ? 1 : 2], 0);
  if (channels > 0 && !is_channel_count(channels)) refuse("1 or 3 channels, first or last");
  if (std::max(width, height) > kLongestInputSide) refuse(fmt::format("sides up to {}", kLongestInputSide));
  channels_ = channels == 1 ? 1 : 3;
  fixed_size_ = {static_cast<int>(width), static_cast<int>(height)};
  settle_colour(card);
}

void Inputs::settle_colour(const Card& card) {
  const graph::Port& port = ports_[picture_];
  const std::string input = fmt::format("'{}' {} {}", port.name, name_of(port.dtype), to_string(port.shape));
  const bool could_be_yuv =
      port.dtype == DType::UInt8 && channels_ == 1 && fixed_size_.height % 3 == 0 && fixed_size_.width % 2 == 0;
  const bool recorded = colour_ != ColourSpace::Unknown;
  yuv_ = recorded ? *yuv_of(colour_) : card.yuv.value_or(Yuv::None);
  if (card.yuv && card.yuv != yuv_) {
    fail("{} was compiled so that its \"yuv\" (--yuv) is {}, not {}", model_, models::yuv_name(yuv_),
         models::yuv_name(*card.yuv));
  }
  if (could_be_yuv && channels_last_ && !recorded && !card.yuv) {
    fail(
        "cannot tell what {} takes: its input {} could be NV12, NV21 or grey. Say which with --yuv nv12, nv21 or none, "
        "or with \"yuv\" in its card",
        model_, input);
  }
  if (yuv_ == Yuv::None) return;
  if (!could_be_yuv) {
    fail("{} does not take {}, which needs uint8 [N,H*3/2,W,1] with even sides: its input is {}", model_,
         models::yuv_name(yuv_), input);
  }
  channels_ = 3;
  fixed_size_.height = fixed_size_.height / 3 * 2;
}

bool Inputs::takes(std::string_view name) const { return std::ranges::count(ports_, name, &graph::Port::name) != 0; }

bool Inputs::knows_pixel_scale(const Card& card) const {
  return card.says_normalisation() || card.normalises_inside.value_or(false) || dtype() == DType::UInt8;
}

Inputs Inputs::fixed_at(ops::Size size) const {
  Inputs fixed = *this;
  fixed.fixed_size_ = size;
  return fixed;
}

Shape Inputs::shape_of(const graph::Port& port, ops::Size size) const {
  const bool is_yuv = yuv_ != Yuv::None;
  if (is_yuv && (size.width % 2 != 0 || size.height % 2 != 0)) {
    fail("{} takes {}, so its \"size\" (--size) needs even sides, not {}x{}", model_, models::yuv_name(yuv_),
         size.width, size.height);
  }
  const int channels = is_yuv ? 1 : channels_;
  const int rows = is_yuv ? size.height / 2 * 3 : size.height;
  Shape shape{batch_, channels, rows, size.width};
  if (channels_last_) shape = {batch_, rows, size.width, channels};
  if (port.shape.size() == 3) shape.erase(shape.begin());
  if (holds_two_sides(port.name)) shape = {batch_, 2};
  if (port.name == kPixelMask) shape = {batch_, size.height, size.width};
  for (std::size_t axis = 0; axis < std::min(shape.size(), port.shape.size()); ++axis) {
    if (port.shape[axis] >= 0) shape[axis] = port.shape[axis];
  }
  return shape;
}

std::map<std::string, Shape> Inputs::shapes(ops::Size size) const {
  std::map<std::string, Shape> shapes;
  for (const graph::Port& port : ports_) shapes[port.name] = shape_of(port, size);
  return shapes;
}

ops::Size Inputs::size_in(const Shape& shape) const {
  const auto sides = std::span(shape).last(3).subspan(channels_last_ ? 0 : 1);
  return {static_cast<int>(sides[1]), static_cast<int>(yuv_ == Yuv::None ? sides[0] : sides[0] * 2 / 3)};
}

std::vector<Tensor> Inputs::tensors(ops::Size size) const {
  std::vector<Tensor> tensors;
  for (const graph::Port& port : ports_) {
    Tensor& tensor = tensors.emplace_back(Tensor::zeros(port.dtype, shape_of(port, size)));
    if (&port == &ports_[picture_]) continue;
    // With the input's own size as the target, boxes come out in its pixels like those of other families.
    std::array pair{1, 1};
    if (port.name == kTargetSize) pair = {size.width, size.height};
    if (port.name == kImageShape) pair = {size.height, size.width};
    for (std::int64_t k = 0; k < tensor.size(); ++k) tensor.set_integer(k, pair[k % 2]);
  }
  return tensors;
}

}  // namespace saccade::tasks
