#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "media/video/frame.hpp"
#include "tasks/session.hpp"

namespace saccade::pipeline {

/// Beyond this a GPU with several lanes gains little, while an engine's memory and the time to build it keep growing.
constexpr int kUsualBatch = 8;

/// For so many pictures at hand. A few are done soonest one by one, each on all cores.
inline backends::Aim aim_for(std::size_t pictures) {
  constexpr std::size_t kFewestSideBySide = 8;
  return pictures < kFewestSideBySide ? backends::Aim::Latency : backends::Aim::Throughput;
}

/// A picture's place in a batch.
struct Inference {
  media::DecodedFrame* picture;
  Thresholds thresholds;
  Results* results;
  std::optional<std::string>* failure;
};

/// Runs them together. A picture that fails does so alone. One on another GPU is first copied to the host.
void infer_batch(tasks::Session& session, std::span<const Inference> batch);

/// How many threads should run batches to keep the session's device busy.
int lanes_for(const tasks::Session& session);

/// Shares a session's batches among any number of threads. Nothing waits for a batch to fill: a lane that is free takes
/// all that is there, so batches grow as the device falls behind.
class Batcher {
 public:
  /// Gets the results, or else the cause of the failure. It runs on a lane, so it must be quick and not throw.
  using Done = std::function<void(Results results, std::optional<std::string> failure)>;

  /// The session's Workload sets the largest batch.
  explicit Batcher(std::shared_ptr<tasks::Session> session);
  /// Finishes all that was submitted.
  ~Batcher();

  /// Returns at once. The picture's `owner`, or the caller, keeps its pixels until `done`.
  void submit(media::DecodedFrame picture, const Thresholds& thresholds, Done done);

  struct Counts {
    std::size_t waiting = 0;  ///< Pictures that no lane has taken yet.
    std::uint64_t batches = 0;
    std::uint64_t pictures = 0;
  };
  [[nodiscard]] Counts counts() const;
  [[nodiscard]] tasks::Session& session() const { return *session_; }

 private:
  struct Submission {
    media::DecodedFrame picture;
    Thresholds thresholds;
    Done done;
    Results results{};
    std::optional<std::string> failure{};
  };

  void run_lane(const std::stop_token& stop);

  std::shared_ptr<tasks::Session> session_;
  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Submission> waiting_;
  Counts counts_;
  std::vector<std::jthread> lanes_;
};

}  // namespace saccade::pipeline
