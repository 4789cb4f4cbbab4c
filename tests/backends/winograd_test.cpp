// The kernel with each instruction set, tile and number of threads. test_cpu_winograd.py checks whole models.
#include <gmock/gmock.h>
#include <hwy/targets.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <cmath>
#include <random>

#include "backends/cpu/winograd/convolution.hpp"

namespace saccade::backends::cpu::winograd {
namespace {

using Floats = std::vector<float>;

Index size_of(const Layer& layer, const Maps& maps) { return layer.images * maps.height * maps.width * maps.channels; }

/// By the definition, in doubles.
Floats convolved(const Layer& layer, const Floats& input, const Floats& weights) {
  const auto [height, width, channels] = layer.input;
  Floats output(size_of(layer, layer.output));
  for (Index at = 0; at < std::ssize(output); ++at) {
    const Index filter = at % layer.output.channels;
    const Index pixel = at / layer.output.channels;
    const Index image = pixel / layer.output.width / layer.output.height;
    double sum = 0;
    for (Index tap = 0; tap < 9; ++tap) {
      const Index y = pixel / layer.output.width % layer.output.height * layer.stride + tap / 3 - layer.pad_top;
      const Index x = pixel % layer.output.width * layer.stride + tap % 3 - layer.pad_left;
      for (Index c = 0; c < channels && y >= 0 && y < height && x >= 0 && x < width; ++c)
        sum += double{input[((image * height + y) * width + x) * channels + c]} *
               weights[(filter * channels + c) * 9 + tap];
    }
    output[at] = static_cast<float>(sum);
  }
  return output;
}

class Winograd : public testing::TestWithParam<int> {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  Index between(Index low, Index high) { return std::uniform_int_distribution(low, high)(random_); }

  Layer awkward_layer(int stride) {
    Layer layer{between(1, 2), {between(3, 34), between(3, 34), between(16, 40)}, {}, between(0, 3), between(0, 3),
                stride};
    const auto outputs = [&](Index side, Index pad) { return (side + pad + between(0, 6) - 3) / stride + 1; };
    layer.output = {outputs(layer.input.height, layer.pad_top), outputs(layer.input.width, layer.pad_left),
                    between(16, 140)};
    return layer;
  }

  Floats noise(Index count, float deviation) {
    Floats values(count);
    for (float& value : values) value = std::normal_distribution(0.0F, deviation)(random_);
    return values;
  }

 private:
  std::minstd_rand random_{static_cast<unsigned>(GetParam())};
};

TEST_P(Winograd, GivesTheDirectSumsAndTheSameBitsOnAnyThreads) {
  constexpr int kMostThreads = 16;
  const tbb::global_control beyond_the_cores(tbb::global_control::max_allowed_parallelism, kMostThreads);
  const int tile = GetParam() % 3 == 0 ? 2 : 4;
  const Layer layer = awkward_layer(GetParam() % 3 == 2 ? 2 : 1);
  const Floats input = noise(size_of(layer, layer.input), 1);
  const Index depth = 9 * layer.input.channels;
  const Floats weights = noise(layer.output.channels * depth, 1 / std::sqrt(static_cast<float>(depth)));
  const Floats expected = convolved(layer, input, weights);
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const auto convolution = make_convolution(layer, tile, weights);
    const auto run_on = [&](int threads) {
      Floats output(expected.size(), NAN);
      tbb::task_arena(threads).execute([&] { convolution->run(input.data(), output.data()); });
      return output;
    };
    const Floats alone = run_on(1);
    EXPECT_THAT(alone, testing::Pointwise(testing::FloatNear(3e-5F), expected)) << hwy::TargetName(target);
    for (const int threads : {2, 5, kMostThreads}) EXPECT_TRUE(run_on(threads) == alone) << threads << " threads";
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Winograd, testing::Range(1, 31));

}  // namespace
}  // namespace saccade::backends::cpu::winograd
