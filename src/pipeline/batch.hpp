#pragma once

#include <functional>
#include <span>
#include <vector>

#include "media/video/frame.hpp"
#include "tasks/session.hpp"

// A task's batch(): many pictures in one call, on all the lanes of its device. The session must be a shared one.
namespace saccade::pipeline {

/// Neighbours share a batch, so the results depend on nothing but the list.
std::vector<Results> run_all(tasks::Session& session, std::span<const ImageView> pictures,
                             const Thresholds& thresholds);

/// So many threads call `decode` for 0 to `count` - 1, while the pictures that are ready run.
std::vector<Results> decode_and_run_all(tasks::Session& session, std::size_t count,
                                        const std::function<media::DecodedFrame(std::size_t)>& decode, int threads,
                                        const Thresholds& thresholds);

}  // namespace saccade::pipeline
