// The public function, and its checks.
#include "ops/preprocess/preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/tensor.hpp"

namespace saccade::ops {
namespace {

constexpr std::int64_t kLongestTensorSide = 1 << 16;

void set_normalisation(InputFormat& format, DType dtype, const PreprocessOptions& options) {
  for (int c = 0; c < 3; ++c) {
    format.gain[c] = static_cast<float>(options.scale[c] / options.deviation[c]);
    format.bias[c] = static_cast<float>(-options.mean[c] / options.deviation[c]);
    if (!std::isfinite(format.gain[c]) || !std::isfinite(format.bias[c])) {
      fail("cannot normalise with a scale of {}, a mean of {} and a deviation of {}", options.scale[c], options.mean[c],
           options.deviation[c]);
    }
    if (dtype == DType::UInt8 && (format.gain[c] != 1 || format.bias[c] != 0)) {
      fail("a uint8 input holds grey levels, and takes no scale, mean or deviation");
    }
  }
}

InputFormat input_format_of(const TensorView& input, std::int64_t pictures, const PreprocessOptions& options) {
  using enum PixelFormat;
  const Shape& shape = input.shape;
  if (options.format == Rgba || options.format == I420) fail("a network's input is RGB, BGR, grey, NV12 or NV21");
  const bool is_yuv = options.format == Nv12 || options.format == Nv21;
  const bool channels_last = is_yuv || options.channels_last;
  const int channels = options.format == Grey ? 1 : 3;
  if (input.dtype != DType::UInt8 && (is_yuv || (input.dtype != DType::Float32 && input.dtype != DType::Float16))) {
    fail("the input must be {}, not {}", is_yuv ? "uint8 for NV12 and NV21" : "float32, float16 or uint8",
         name_of(input.dtype));
  }
  const auto refuse_shape = [&] {
    const std::string sizes = is_yuv          ? "H*3/2,W,1"
                              : channels_last ? fmt::format("H,W,{}", channels)
                                              : fmt::format("{},H,W", channels);
    fail("the input must be [{},{}], with {}sides from 1 to {}, not {}", pictures, sizes, is_yuv ? "even " : "",
         kLongestTensorSide, to_string(shape));
  };
  if (shape.size() != 4 || shape[0] != pictures || shape[channels_last ? 3 : 1] != (is_yuv ? 1 : channels)) {
    refuse_shape();
  }
  const std::int64_t height = is_yuv ? shape[1] / 3 * 2 : shape[channels_last ? 1 : 2];
  const std::int64_t width = shape[channels_last ? 2 : 3];
  if (std::min(width, height) < 1 || std::max(width, height) > kLongestTensorSide) refuse_shape();
  if (is_yuv && (shape[1] % 3 != 0 || width % 2 != 0)) refuse_shape();

  InputFormat format{.width = static_cast<int>(width),
                     .height = static_cast<int>(height),
                     .channels = channels,
                     .channels_last = options.channels_last,
                     .is_swapped = options.format == Bgr || options.format == Nv21,
                     .pad_value = options.pad_value,
                     .is_yuv = is_yuv,
                     .coding = static_cast<u8>(options.coding),
                     .to_yuv = rgb_to_yuv(options.coding),
                     .sampling = options.antialias ? Sampling::Antialiased : Sampling::Resize};
  set_normalisation(format, input.dtype, options);
  return format;
}

}  // namespace

void preprocess(std::span<const ImageView> pictures, const TensorView& input, const PreprocessOptions& options,
                const Launch& launch) {
  const InputFormat format = input_format_of(input, std::ssize(pictures), options);
  if (pictures.empty()) return;
  if (input.data == nullptr || reinterpret_cast<std::uintptr_t>(input.data) % size_of(input.dtype) != 0) {
    fail("the input is at {}, and needs memory that is aligned to its elements", input.data);
  }
  const bool on_gpu = input.memory == Memory::Cuda;
  std::vector<Region> frames;
  frames.reserve(pictures.size());
  for (const ImageView& picture : pictures) {
    check_picture(picture);
    if (picture.memory == (on_gpu ? Memory::Host : Memory::Cuda)) {
      fail("picture {} is in {} memory, and the input is not", frames.size(), on_gpu ? "pageable host" : "CUDA");
    }
    frames.push_back(region_of(picture, place({picture.width, picture.height}, {format.width, format.height},
                                              options.fit, options.crop_fraction)));
  }

  if (on_gpu) {
    gpu::Stream stream(gpu::Device::get(launch.gpu), launch.stream);
    return enqueue_preprocess(stream, frames, format, input.dtype, input.data);
  }
  CpuPreprocess cpu(format, input.dtype);
  for (std::size_t k = 0; k < frames.size(); ++k) {
    cpu.run(frames[k], static_cast<std::byte*>(input.data) + k * format.elements() * size_of(input.dtype));
  }
}

}  // namespace saccade::ops
