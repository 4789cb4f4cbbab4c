// The PTX wrappers against plain loops. On a GPU this also shows that the emulator, which passes it too, is faithful.
#include <algorithm>
#include <bit>
#include <random>

#include "core/numeric.hpp"
#include "gpu/fixture.hpp"
#include "gpu/tensor_map.hpp"

std::span<const saccade::EmbeddedFile> ptx_test_kernels();

namespace saccade::gpu {
namespace {

Source ptx_source() { return {"#include \"ptx_test.cuh\"", ptx_test_kernels()}; }

class Ptx : public GpuTest {
 protected:
  static Kernel kernel(const std::string& name) { return Module(device(), ptx_source()).kernel(name); }

  /// Every type holds these, and their sums of products, exactly.
  std::vector<float> small_integers(std::size_t count) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return static_cast<float>(random_() % 15) - 7; });
    return values;
  }

  template <typename Bits>
  const Bits* upload_as(const std::vector<float>& values, Bits (*convert)(float)) {
    std::vector<Bits> bits(values.size());
    std::ranges::transform(values, bits.begin(), convert);
    return upload(bits);
  }

  template <typename Bits>
  void check_mma(const std::string& name, Bits (*convert)(float), bool plain = false) {
    constexpr int kDepth = 32 / sizeof(Bits);
    const std::vector<float> a = small_integers(16 * kDepth);
    const std::vector<float> b = small_integers(16 * kDepth);
    std::vector<float> expected(256);
    for (int i = 0; i < 15 * 16; ++i) {
      for (int k = 0; k < kDepth; ++k)
        expected[i] += a[i / 16 * kDepth + k] * b[plain ? k * 16 + i % 16 : i % 16 * kDepth + k];
    }
    const float* out = upload(std::vector<float>(256));
    const std::array<const void*, 3> operands{upload_as(a, convert), upload_as(b, convert), out};
    const Launch launch{kernel(name), {1, 1, 1}, 32, 0, 1, bytes_of(operands)};
    stream().launch(launch);
    EXPECT_EQ(download(out, 256), expected) << name;
  }

 private:
  std::minstd_rand random_;
};

TEST(PtxSource, CompilesForAmpereAndHopper) {
  EXPECT_GT(compile(ptx_source(), 90).size(), compile(ptx_source(), 80).size());
}

TEST_F(Ptx, MmaMultiplies) {
  check_mma("mma_f16", to_float16);
  check_mma("mma_f16_plain", to_float16, true);
  check_mma("mma_bf16", to_bfloat16);
  check_mma(
      "mma_signed", +[](float value) { return static_cast<std::int8_t>(value); });
  if (device().facts().capability < 80) {
    check_mma(
        "mma_tf32", +[](float value) { return std::bit_cast<std::uint32_t>(value); });
    return;
  }
  // TF32 drops the low bits; it does not round them.
  check_mma(
      "mma_tf32", +[](float value) { return std::bit_cast<std::uint32_t>(value) | (value != 0 ? 0x1fff : 0); });
}

TEST_F(Ptx, CodesRoundAndSaturate) {
  for (const bool is_signed : {true, false}) {
    const std::uint32_t* out = upload(std::vector<std::uint32_t>(512));
    const Launch launch{kernel(is_signed ? "repack_signed" : "repack_unsigned"), {1, 1, 1}, 256, 0, 1, bytes_of(out)};
    stream().launch(launch);
    const std::vector<std::uint32_t> words = download(out, 512);
    for (std::size_t code = 0; code < 256; ++code) {
      const int value = static_cast<int>(code) - (is_signed && code > 127 ? 256 : 0);
      EXPECT_EQ(std::bit_cast<float>(words[code * 2]), static_cast<float>(value));
      EXPECT_EQ(words[code * 2 + 1], code * 0x101 | (is_signed ? 0x807f0000 : 0x00ff0000));
    }
  }
}

TEST_F(Ptx, LanesExchangeValues) {
  const int* out = upload(std::vector<int>(64 * 8));
  const Launch launch{kernel("together"), {1, 1, 1}, 64, 0, 1, bytes_of(out)};
  stream().launch(launch);
  const std::vector<int> values = download(out, 64 * 8);
  for (int t = 0; t < 64; ++t) {
    EXPECT_THAT(std::vector(values.begin() + t * 8, values.begin() + t * 8 + 8),
                testing::ElementsAre(t / 8 * 8 + 3, t % 16 < 2 ? t : t - 2, t % 32 < 27 ? t + 5 : t, t ^ 17, 0x22222222,
                                     240 + 16 * (t % 2 + t / 32 * 32), 0xff << (t % 32 / 8 * 8), 22));
  }
}

struct Convolution {
  TensorMap pixels;
  TensorMap weights;
  float* out;
  int row_bytes;
  int x, y;
};

TEST_F(Ptx, ClusterConvolvesWithBulkCopiesAndWgmma) {
  if (device().facts().capability != 90) GTEST_SKIP() << "needs sm_90";
  // Padding 1 and strides (2, 1) give 5 x 6 pixels an image. The tile starts at the 8th and runs past the last image.
  constexpr int kWidth = 9;
  constexpr int kHeight = 6;
  constexpr int kImages = 2;
  for (const std::uint32_t row : {16, 32, 64}) {
    const std::uint64_t channels = row - 8;
    const std::vector<float> pixels = small_integers(kImages * kHeight * kWidth * channels);
    const std::vector<float> weights = small_integers(9 * 32 * channels);
    std::vector<float> expected(64 * 32);
    for (int i = 0; i < 64 * 32; ++i) {
      const int pixel = 7 + i / 32;
      for (int tap = 0; tap < 9; ++tap) {
        const int x = pixel % 5 * 2 - 1 + tap % 3;
        const int y = pixel / 5 % kHeight - 1 + tap / 3;
        const int image = pixel / 5 / kHeight;
        if (x < 0 || x >= kWidth || y < 0 || y >= kHeight || image >= kImages) continue;
        for (std::uint64_t c = 0; c < channels; ++c) {
          expected[i] +=
              pixels[((image * kHeight + y) * kWidth + x) * channels + c] * weights[(tap * 32 + i % 32) * channels + c];
        }
      }
    }

    const std::uint64_t bytes = channels * 2;
    const MappedTensor input{upload_as(pixels, to_float16),
                             {channels, kWidth, kHeight, kImages},
                             {bytes, bytes * kWidth, bytes * kWidth * kHeight}};
    const MappedTensor filters{upload_as(weights, to_float16), {channels, 9 * 32}, {bytes}};
    const Convolution arguments{im2col_map(device(), input, {{-1, -1}, {-1, -1}, {2, 1}, row, 64}),
                                tiled_map(device(), filters, {row, 32}),
                                upload(std::vector<float>(64 * 32)),
                                static_cast<int>(row) * 2,
                                3,
                                0};
    const Launch launch{kernel("convolve"), {3, 1, 1}, 128, 100 << 10, 3, bytes_of(arguments)};
    stream().launch(launch);
    EXPECT_EQ(download(arguments.out, expected.size()), expected) << "in a stream, with rows of " << row;

    GraphBuilder builder(device());
    builder.launch(launch);
    builder.launch(launch);
    const Graph graph = builder.instantiate();
    stream().fill(arguments.out, std::byte{0}, expected.size() * sizeof(float));
    graph.launch(stream());
    EXPECT_EQ(download(arguments.out, expected.size()), expected) << "in a graph, with rows of " << row;
  }
}

TEST_F(Ptx, BadTensorMapIsDescribed) {
  if (device().facts().capability < 90) GTEST_SKIP() << "needs sm_90";
  const MappedTensor odd_rows{upload(std::vector<float>(64)), {20, 4}, {40}};
  EXPECT_THAT([&] { tiled_map(device(), odd_rows, {16, 4}); }, fails_with("byte strides [40]"));
}

}  // namespace
}  // namespace saccade::gpu
