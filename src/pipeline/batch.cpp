#include "pipeline/batch.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/fair_semaphore.hpp"
#include "core/numeric.hpp"
#include "core/parallel.hpp"
#include "pipeline/batcher.hpp"

namespace saccade {
namespace pipeline {
namespace {

/// The same engines as a stream's, since each costs a build.
std::shared_ptr<tasks::Session> session_for(tasks::Session& session, std::size_t pictures) {
  return session.for_workload({pictures > 1 ? kUsualBatch : 1, aim_for(pictures)});
}

}  // namespace

std::vector<Results> run_all(tasks::Session& session, std::span<const ImageView> pictures,
                             const Thresholds& thresholds) {
  std::vector<Results> results(pictures.size());
  std::vector<tasks::Request> requests;
  for (const ImageView& picture : pictures) requests.push_back({&picture, &results[requests.size()], thresholds});
  const std::shared_ptr<tasks::Session> batched = session_for(session, pictures.size());
  const std::size_t batch = batched->batch();
  const auto run_batch = [&](std::size_t k) {
    batched->run(std::span(requests).subspan(k * batch, std::min(batch, requests.size() - k * batch)));
  };
  parallel_for(ceil_div(requests.size(), batch), run_batch, lanes_for(*batched));
  return results;
}

std::vector<Results> decode_and_run_all(tasks::Session& session, std::size_t count,
                                        const std::function<media::DecodedFrame(std::size_t)>& decode, int threads,
                                        const Thresholds& thresholds) {
  std::vector<Results> results(count);
  std::vector<std::optional<std::string>> failures(count);
  const std::shared_ptr<tasks::Session> batched = session_for(session, count);
  // Enough to fill every lane twice. More would only hold pixels.
  FairSemaphore room(2 * batched->batch() * lanes_for(*batched));
  {
    Batcher batcher(batched);
    const auto submit = [&](std::size_t k) {
      media::DecodedFrame pixels = decode(k);
      room.lock();
      batcher.submit(std::move(pixels), thresholds, [&, k](Results found, std::optional<std::string> failure) {
        results[k] = std::move(found);
        failures[k] = std::move(failure);
        room.unlock();
      });
    };
    parallel_for(count, submit, threads);
  }
  for (const std::optional<std::string>& failure : failures) {
    if (failure) throw Error(*failure);
  }
  return results;
}

}  // namespace pipeline

std::vector<Results> TaskBase::batch(std::span<const ImageView> images, const Thresholds& thresholds) const {
  return pipeline::run_all(*session_, images, thresholds);
}

}  // namespace saccade
