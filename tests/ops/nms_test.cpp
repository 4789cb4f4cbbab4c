// What only C++ callers see of NMS. test_nms.py checks the results against other implementations.
#include "saccade/nms.hpp"

#include <hwy/targets.h>

#include <random>

#include "core/numeric.hpp"
#include "gpu/fixture.hpp"

namespace saccade::ops {
namespace {

using gpu::fails_with;

struct Scene {
  Scene(int count, unsigned seed) : count(count) {
    std::mt19937 random(seed);
    for (int k = 0; k < count; ++k) {
      const auto x = static_cast<float>(random() % 40);
      const auto y = static_cast<float>(random() % 40);
      boxes.insert(boxes.end(), {x, y, x + static_cast<float>(random() % 12), y + static_cast<float>(random() % 12)});
      scores.push_back(to_float16(k % 50 == 7 ? INFINITY : static_cast<float>(random() % 100) / 100));
    }
  }

  /// Padded rows, from a workspace full of rubbish.
  std::vector<int> on_cpu(const NmsOptions& options) {
    const Shape shape{1, 1, count};
    std::vector<int> rows(3 * nms_capacity(shape, options));
    std::vector<char> workspace(nms_workspace_bytes(shape, Memory::Host, options), -1);
    non_max_suppression({boxes.data(), DType::Float32, {1, count, 4}}, {scores.data(), DType::Float16, shape}, options,
                        {{rows.data(), DType::Int32, {std::ssize(rows) / 3, 3}}}, {workspace.data(), workspace.size()});
    return rows;
  }

  int count;
  std::vector<float> boxes;
  std::vector<std::uint16_t> scores;
};

TEST(Nms, EveryInstructionSetGivesTheSameRows) {
  Scene scene(1500, 1);
  for (const NmsOptions& options : {NmsOptions{.iou_threshold = 0.25F, .score_threshold = 0.1F},
                                    NmsOptions{.iou_threshold = 0.25F, .score_threshold = 0.5F, .centre_boxes = true},
                                    NmsOptions{.iou_threshold = 0.5F, .offset = 1, .convention = NmsConvention::Mmcv},
                                    NmsOptions{.iou_threshold = 0.5F, .score_threshold = 1e6F}}) {
    const std::vector<int> expected = scene.on_cpu(options);
    ASSERT_EQ(expected[2], 7);
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(scene.on_cpu(options), expected) << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Nms, AMillionBoxesNeedLittleMemory) {
  EXPECT_LT(nms_workspace_bytes({1'000'000}, Memory::Cuda), 17'000'000);
  EXPECT_LT(nms_workspace_bytes({1'000'000}, Memory::Host), 53'000'000);
}

TEST(Nms, RefusesWhatItCannotUse) {
  alignas(16) std::array<float, 256> memory{};
  const TensorView boxes{memory.data(), DType::Float32, {2, 4}};
  const TensorView scores{&memory[8], DType::Float32, {2}};
  const NmsOutput output{{&memory[12], DType::Int32, {2}}};
  const Launch launch{&memory[16], 512};
  EXPECT_NO_THROW(nms(boxes, scores, 0.5F, output, launch));
  EXPECT_THAT([&] { nms(boxes, scores, 0.5F, output, {&memory[16], 8}); }, fails_with("and was given 8"));
  EXPECT_THAT([&] { nms(boxes, scores, 0.5F, output, {&memory[17], 512}); }, fails_with("aligned to 16"));
  EXPECT_THAT(
      [&] {
        nms(boxes, scores, 0.5F, {{&memory[12], DType::Int32, {1}}}, launch);
      },
      fails_with("[2] or longer"));
  EXPECT_THAT([&] { nms({nullptr, DType::Float32, {2, 4}}, scores, 0.5F, output, launch); }, fails_with("null"));
  EXPECT_THAT([&] { nms({memory.data(), DType::Int32, {2, 4}}, scores, 0.5F, output, launch); }, fails_with("int32"));
  EXPECT_THAT(
      [&] {
        nms({memory.data(), DType::Float32, {2, 4}, Memory::Cuda}, scores, 0.5F, output, launch);
      },
      fails_with("both on the GPU"));
  EXPECT_THAT(
      [&] {
        batched_nms(boxes, scores, {memory.data(), DType::Int32, {3}}, 0.5F, output, launch);
      },
      fails_with("a group for each score"));
  EXPECT_THAT([] { nms_capacity({1, 1 << 16, 1 << 16}); }, fails_with("C*N up to"));
}

using NmsOnGpu = gpu::GpuTest;

TEST_F(NmsOnGpu, CallsOnOneStreamShareAWorkspaceWithoutWaiting) {
  const NmsOptions options{.iou_threshold = 0.25F};
  const std::size_t bytes = nms_workspace_bytes({1, 1, 5000}, Memory::Cuda, options);
  const Launch launch{upload(std::vector<char>(bytes, 1)), bytes, stream().handle()};
  std::vector<Scene> scenes{{5000, 2}, {300, 3}, {4500, 4}, {5000, 2}};
  std::vector<int*> rows;
  std::int64_t* const counts = upload(std::vector<std::int64_t>(scenes.size()));
  for (const Scene& scene : scenes) {
    std::int64_t* const count = counts + rows.size();
    rows.push_back(upload(std::vector<int>(3 * scene.count)));
    non_max_suppression({upload(scene.boxes), DType::Float32, {1, scene.count, 4}, Memory::Cuda},
                        {upload(scene.scores), DType::Float16, {1, 1, scene.count}, Memory::Cuda}, options,
                        {{rows.back(), DType::Int32, {scene.count, 3}, Memory::Cuda}, count}, launch);
  }
  for (std::size_t k = 0; k < scenes.size(); ++k) {
    const std::vector<int> expected = scenes[k].on_cpu(options);
    EXPECT_EQ(download(rows[k], expected.size()), expected);
    EXPECT_EQ(download(counts + k, 1)[0], scenes[k].count - std::ranges::count(expected, -1) / 3);
  }
}

}  // namespace
}  // namespace saccade::ops
