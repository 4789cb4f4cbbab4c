#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/process_bound.hpp"
#include "core/workers.hpp"
#include "media/video/frame.hpp"
#include "tasks/session.hpp"

// A task's batch(): many pictures in one call, on all the lanes of its device. The session must be a shared one.
namespace saccade::pipeline {

/// Neighbours share a batch, so the results depend on nothing but the list.
std::vector<Results> run_all(tasks::Session& session, std::span<const ImageView> pictures,
                             const Thresholds& thresholds);

/// Of one picture.
struct Outcome {
  Results results;
  std::optional<std::string> failure;
};

/// Runs pictures as they are decoded. One that fails does so alone. Calls at the same time share their lanes and
/// batches. The threads that decode are kept for the next call, since a GPU's decoders need dozens.
class DecodingBatches {
 public:
  using Decode = std::function<media::DecodedFrame(std::size_t)>;

  /// Up to so many threads call `decode` for 0 to `count` - 1, once the pictures of earlier calls have begun.
  std::vector<Outcome> run(tasks::Session& session, std::size_t count, const Decode& decode, int threads,
                           const Thresholds& thresholds);

 private:
  class Lanes;

  std::shared_ptr<Lanes> lanes_of(const std::shared_ptr<tasks::Session>& session);
  Workers& decoders();

  std::mutex mutex_;
  std::map<const tasks::Session*, std::weak_ptr<Lanes>> lanes_;
  std::optional<ProcessBound<Workers>> decoders_;  ///< Made on first use, which may be in a forked child.
};

}  // namespace saccade::pipeline
