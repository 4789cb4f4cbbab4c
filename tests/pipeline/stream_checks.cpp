// Stream and Batcher on a real back end. test_examples.py makes their model and videos, and names the device.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <latch>
#include <map>
#include <thread>
#include <tuple>

#include "pipeline/batcher.hpp"
#include "pipeline/summary.hpp"
#include "saccade/media.hpp"
#include "saccade/stream.hpp"

namespace saccade {
namespace {

TaskOptions on_the_device() { return {{.device = std::getenv("DEVICE"), .precision = Precision::Fp32}}; }

Detector& detector() {
  static Detector loaded("m.onnx", on_the_device());
  return loaded;
}

std::vector<std::string> lines_in(const char* path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

TEST(Stream, GivesEveryFrameInOrderWithItsPixelsAndCounts) {
  const StreamOptions options{.lines = {{"door", {{0, 30}, {64, 30}}}}, .exports = {{"json", "all.json"}}};
  std::vector<StreamFrame> frames;
  for (const StreamFrame& frame : detector().stream({"a.y4m"}, options)) frames.push_back(frame);
  ASSERT_EQ(frames.size(), 32U);
  std::vector<std::string> lines;
  for (int k = 0; k < 32; ++k) {
    EXPECT_EQ(frames[k].number, k);
    EXPECT_NEAR(frames[k].time, k / 25.0, 1e-6);
    EXPECT_NEAR(frames[k].results.boxes[0][3], 14 + k, 1);
    EXPECT_EQ(to_rgb(frames[k].image).pixels[3 * (64 * (13 + k) + 30)], 255) << "the pixels outlive the stream";
    lines.push_back(to_json(frames[k]));
  }
  EXPECT_EQ(frames.front().counts[0].out, 0);
  EXPECT_EQ(frames.back().counts[0].out, 1);
  EXPECT_EQ(lines, lines_in("all.json"));
}

TEST(Stream, GivesASlowReaderEveryFrameOfSmallAndLargeVideos) {
  std::map<std::string, int> counts;
  for (const StreamFrame& frame : detector().stream({"large.y4m", "long.y4m", "a.y4m"})) {
    EXPECT_EQ(frame.number, counts[frame.source]++);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(counts, (std::map<std::string, int>{{"large.y4m", 30}, {"long.y4m", 500}, {"a.y4m", 32}}));
}

TEST(Stream, TakesThresholds) {
  EXPECT_EQ(detector().stream({"a.y4m"}).read()->results.size(), 2U);
  EXPECT_EQ(detector().stream({"a.y4m"}, {.thresholds = {.score = 0.85F}}).read()->results.size(), 1U);
}

TEST(Stream, ThrowsAFailureAfterTheOtherFrames) {
  Stream stream = detector().stream({"gone.mp4", "a.png"});
  EXPECT_EQ(stream.read()->source, "a.png");
  EXPECT_THROW(stream.read(), Error);
  EXPECT_FALSE(stream.read());

  int failures = 0;
  stream = detector().stream({"gone.mp4", "a.png"}, {.on_failure = [&](const std::string&) { ++failures; }});
  EXPECT_TRUE(stream.read());
  EXPECT_FALSE(stream.read());
  EXPECT_EQ(failures, 1);
}

TEST(Stream, RefusesBeforeAnyWork) {
  EXPECT_THROW(std::ignore = detector().stream({"gone.mp4"}), Error);
  EXPECT_THROW(std::ignore = detector().stream({"a.png"}, {.exports = {{"xml", "a.xml"}}}), Error);
  EXPECT_THROW(std::ignore = detector().stream({"a.png"}, {.exports = {{"output", "a.png"}}, .overwrite = true}),
               Error);
}

TEST(Stream, StopsWithWholeLinesWhenItsReaderLeaves) {
  Stream stream = detector().stream({"long.y4m"}, {.exports = {{"json", "some.json"}}});
  ASSERT_TRUE(stream.wait(std::chrono::minutes(5)));
  EXPECT_TRUE(stream.read());
  std::jthread([&] { stream.close(); }).join();
  EXPECT_FALSE(stream.read());
  const std::vector<std::string> lines = lines_in("some.json");
  EXPECT_LT(lines.size(), 250U) << "it works only a little ahead";
  EXPECT_TRUE(lines.back().ends_with("]}"));
}

TEST(Summary, NamesTheBusiestStageAndTheTailOfLatency) {
  pipeline::Summary summary{.frames = 100, .seconds = 2, .decoding = {1, 2}, .inference = {1, 4}, .writing = {1.5, 2}};
  for (int k = 0; k < 100; ++k) summary.latencies.add(k < 95 ? 0.002 : 0.5);
  EXPECT_NEAR(summary.latencies.quantile(0.5), 0.002, 0.00002);
  EXPECT_NEAR(summary.latencies.quantile(0.99), 0.5, 0.005);
  EXPECT_EQ(describe(summary)[1], "limited by output (busy: decoding 50%, inference 25%, output 75%)");
  summary.decoding = {};
  EXPECT_EQ(describe(summary)[1], "limited by the source (busy: inference 25%, output 75%)");
}

TEST(Batcher, AnswersEachRequestAndFailsOnlyTheBadOne) {
  constexpr int kRequests = 40;
  const Image picture = to_rgb(Video("a.y4m").read()->image);
  std::vector<int> found(kRequests);
  {
    pipeline::Batcher batcher(std::make_shared<tasks::Session>(tasks::Task::Detect, "m.onnx", on_the_device(),
                                                               tasks::Workload{4, backends::Aim::Throughput}));
    std::latch alone(1);
    batcher.submit({picture.view()}, {}, [&](const Results&, const auto&) { alone.count_down(); });
    alone.wait();
    for (int k = 0; k < kRequests; ++k) {
      batcher.submit({k == 7 ? ImageView{} : picture.view()}, {.score = k % 2 == 0 ? 0.85F : 0.5F},
                     [&, k](const Results& results, const std::optional<std::string>& failure) {
                       found[k] = failure ? -1 : static_cast<int>(results.size());
                     });
    }
  }
  for (int k = 0; k < kRequests; ++k) EXPECT_EQ(found[k], k == 7 ? -1 : 1 + k % 2) << k;
}

}  // namespace
}  // namespace saccade
