// What only C++ callers and the tasks see of pre-processing. test_preprocess.py checks the results against OpenCV.
#include "ops/preprocess/preprocess.hpp"

#include <hwy/targets.h>

#include <cstring>
#include <random>

#include "gpu/fixture.hpp"
#include "ops/preprocess/frame.hpp"
#include "ops/preprocess/pixels.hpp"
#include "ops/preprocess/upload.hpp"

namespace saccade::ops {
namespace {

using Bytes = std::vector<std::uint8_t>;
using enum PixelFormat;

constexpr std::array kEveryFormat{Rgb, Bgr, Rgba, Grey, Nv12, Nv21, I420};

/// Dense noise with not a byte to spare, so that a read beyond it shows.
struct NoisePicture {
  NoisePicture(PixelFormat format, int width, int height) : view{nullptr, width, height, 0, format} {
    const int chroma = format >= Nv12 ? 2 * ((width + 1) / 2) * ((height + 1) / 2) : 0;
    bytes.resize(width * height * (format == Rgba ? 4 : format <= Bgr ? 3 : 1) + chroma);
    std::minstd_rand random(width);
    for (std::uint8_t& byte : bytes) byte = random() >> 8;
    view.data = bytes.data();
  }

  Bytes bytes;
  ImageView view;
};

Bytes preprocessed_on_cpu(std::span<const ImageView> pictures, TensorView input, const PreprocessOptions& options) {
  Bytes result(input.bytes());
  input.data = result.data();
  preprocess(pictures, input, options);
  return result;
}

TEST(Preprocess, EveryInstructionSetGivesTheSameBytes) {
  for (const PixelFormat format : kEveryFormat) {
    const NoisePicture picture(format, 201, 13);
    const auto all_forms = [&] {
      const std::span one(&picture.view, 1);
      return std::array{preprocessed_on_cpu(one, {nullptr, DType::Float16, {1, 9, 150, 3}},
                                            {.channels_last = true, .scale = {0.1, 0.2, 0.3}}),
                        preprocessed_on_cpu(one, {nullptr, DType::Float32, {1, 1, 20, 333}}, {.format = Grey}),
                        preprocessed_on_cpu(one, {nullptr, DType::UInt8, {1, 9, 150, 1}}, {.format = Nv21})};
    };
    const auto expected = all_forms();
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(all_forms(), expected) << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Preprocess, WarpedRowsAreWhatTheKernelGivesPixelByPixel) {
  const InputFormat input{
      .width = 75, .height = 9, .channels_last = true, .pad_value = 114, .sampling = Sampling::Warp};
  std::minstd_rand random(1);
  const auto between = [&](float low, float high) { return std::uniform_real_distribution(low, high)(random); };
  for (int trial = 0; trial < 700; ++trial) {
    const int most = trial % 3 == 0 ? 5 : 60;
    const NoisePicture picture(kEveryFormat[trial % kEveryFormat.size()], 1 + random() % most, 1 + random() % most);
    Region crop = region_of(picture.view, {0, 0, input.width, input.height});
    const float step = between(0, static_cast<float>(most) / 50);
    const float angle = trial % 2 == 0 ? 0 : between(-3.2F, 3.2F);
    const Spot across{step * std::cos(angle), step * std::sin(angle)};
    crop.to_picture = {{between(-3, widen(picture.view.width)), between(-3, widen(picture.view.height))},
                       across,
                       {-across.y, across.x}};
    Bytes expected;
    with_pixels(crop, false, [&](const auto& pixel) {
      for (int k = 0; k < input.width * input.height; ++k) {
        for (const int level : warped_pixel(crop, k % input.width, k / input.width, input.pad_value, pixel).of)
          expected.push_back(level);
      }
    });
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      Bytes found(expected.size());
      CpuPreprocess(input, DType::UInt8).run(crop, found.data());
      EXPECT_EQ(found, expected) << "trial " << trial << " with " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Preprocess, RefusesWhatItCannotUse) {
  NoisePicture picture(I420, 5, 3);
  std::array<float, 48> memory{};
  TensorView input{memory.data(), DType::Float32, {1, 3, 4, 4}};
  const auto run = [&] { preprocess({&picture.view, 1}, input); };
  EXPECT_NO_THROW(run());
  picture.view.chroma[1].pitch = 2;
  EXPECT_THAT(run, gpu::fails_with("chroma pitch is 2 bytes, but a row of 5 pixels takes 3"));
  picture.view.chroma[1].pitch = 0;
  EXPECT_THAT([&] { preprocess({&picture.view, 1}, input, {.format = I420}); }, gpu::fails_with("NV12 or NV21"));
  input.memory = Memory::Cuda;
  EXPECT_THAT(run, gpu::fails_with("picture 0 is in pageable host memory"));
  input = {memory.data(), DType::Float32, {1, 4, 4, 3}};
  EXPECT_THAT(run, gpu::fails_with("must be [1,3,H,W]"));
  input = {nullptr, DType::Float32, {1, 3, 4, 4}};
  EXPECT_THAT(run, gpu::fails_with("needs memory"));
}

class PreprocessOnGpu : public gpu::GpuTest {
 protected:
  ImageView resident(ImageView view, const Bytes& bytes) {
    view.data = upload(bytes);
    view.memory = Memory::Cuda;
    return view;
  }

  Bytes preprocessed(std::span<const ImageView> pictures, const TensorView& input, const PreprocessOptions& options) {
    std::uint8_t* result = upload(Bytes(input.bytes()));
    preprocess(pictures, {result, input.dtype, input.shape, Memory::Cuda}, options, {.stream = stream().handle()});
    return download(result, input.bytes());
  }
};

/// Solid red, 5x3: 15 bytes of luma and two rows of 6 of chroma, dense or with a pitch of 64.
Bytes odd_red_nv12(int luma_pitch, int chroma_pitch) {
  Bytes bytes(3 * luma_pitch + chroma_pitch + 6);
  for (int k = 0; k < 15; ++k) bytes[k / 5 * luma_pitch + k % 5] = 81;
  for (int k = 0; k < 12; ++k) bytes[3 * luma_pitch + k / 6 * chroma_pitch + k % 6] = k % 2 == 0 ? 90 : 240;
  return bytes;
}

template <typename Preprocess>
void expect_odd_nv12_to_be_red(const Preprocess& run) {
  for (const int pitch : {0, 64}) {
    const Bytes bytes = pitch == 0 ? odd_red_nv12(5, 6) : odd_red_nv12(64, 64);
    const Bytes planes = run(ImageView{bytes.data(), 5, 3, pitch, Nv12}, bytes, {nullptr, DType::UInt8, {1, 3, 3, 5}});
    for (int k = 0; k < 45; ++k) EXPECT_NEAR(planes[k], k < 15 ? 255 : 0, 1) << "pitch " << pitch << ", byte " << k;
  }
}

TEST(Preprocess, OddNv12) {
  expect_odd_nv12_to_be_red([](const ImageView& view, const Bytes&, const TensorView& input) {
    return preprocessed_on_cpu({&view, 1}, input, {});
  });
}

TEST_F(PreprocessOnGpu, OddNv12) {
  expect_odd_nv12_to_be_red([&](const ImageView& view, const Bytes& bytes, const TensorView& input) {
    return preprocessed(std::array{resident(view, bytes)}, input, {});
  });
}

TEST_F(PreprocessOnGpu, OneLaunchTakesEveryFormatAndGivesTheBytesOfTheCpu) {
  std::vector<NoisePicture> pictures;
  std::vector<ImageView> on_host;
  std::vector<ImageView> on_device;
  for (const PixelFormat format : kEveryFormat) {
    const int k = static_cast<int>(format);
    const NoisePicture& picture = pictures.emplace_back(format, 11 + 50 * k, 61 - 9 * k);
    on_host.push_back(picture.view);
    on_device.push_back(resident(picture.view, picture.bytes));
  }
  for (const Fit fit : {Fit::Letterbox, Fit::Crop}) {
    const TensorView planes{nullptr, DType::UInt8, {7, 3, 19, 131}};
    const PreprocessOptions bgr{.format = Bgr, .fit = fit, .pad_value = 3};
    EXPECT_EQ(preprocessed(on_device, planes, bgr), preprocessed_on_cpu(on_host, planes, bgr));
    const TensorView stacked{nullptr, DType::UInt8, {7, 27, 130, 1}};
    const PreprocessOptions nv12{.format = Nv12, .fit = fit, .pad_value = 3};
    EXPECT_EQ(preprocessed(on_device, stacked, nv12), preprocessed_on_cpu(on_host, stacked, nv12));
  }
}

TEST_F(PreprocessOnGpu, OneGraphTakesUploadsOfAllRowsOrOfSome) {
  const InputFormat format{.width = 20, .height = 14};
  const TensorView input{nullptr, DType::UInt8, {1, 3, 14, 20}};
  std::uint8_t* result = upload(Bytes(input.bytes()));
  PictureUpload pictures;
  Region* on_device = upload(std::vector<Region>(1));
  gpu::GraphBuilder builder(device());
  enqueue_preprocess(device(), builder, on_device, 1, format, DType::UInt8, result);
  const gpu::Graph graph = builder.instantiate();
  for (const PixelFormat pixels : kEveryFormat) {
    for (const Size size : {Size{9, 7}, Size{60, 33}, Size{60, 141}, Size{201, 99}, Size{20, 14}}) {
      for (const Fit fit : {Fit::Letterbox, Fit::Crop}) {
        const NoisePicture picture(pixels, size.width, size.height);
        const Region sent = pictures.send(stream(), region_of(picture.view, place(size, {20, 14}, fit)), format.height);
        stream().copy(on_device, &sent, sizeof sent);
        graph.launch(stream());
        ASSERT_EQ(download(result, input.bytes()), preprocessed_on_cpu({&picture.view, 1}, input, {.fit = fit}));
      }
    }
  }
}

TEST_F(PreprocessOnGpu, APictureThatSeveralThreadsStageArrivesWhole) {
  const NoisePicture picture(PixelFormat::Rgb, 2051, 1100);
  const Region given = region_of(picture.view, {0, 0, 1, 1});
  PictureUpload pictures;
  const Region sent = pictures.send(stream(), given);
  const Bytes arrived = download(sent.planes[0].data, plane_span_bytes(sent, 0));
  for (int y = 0; y < picture.view.height; ++y) {
    ASSERT_EQ(std::memcmp(&arrived[y * sent.planes[0].pitch], given.planes[0].row(y), plane_row_bytes(sent, 0)), 0);
  }
}

}  // namespace
}  // namespace saccade::ops
