#include "pipeline/batch.hpp"

#include <algorithm>
#include <future>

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

struct DecodingBatches::Lanes {
  explicit Lanes(const std::shared_ptr<tasks::Session>& session)
      : room(2 * session->batch() * lanes_for(*session)), batcher(session) {}

  FairSemaphore room;  ///< Enough to fill every lane twice. More would only hold pixels.
  Batcher batcher;
};

std::shared_ptr<DecodingBatches::Lanes> DecodingBatches::lanes_of(const std::shared_ptr<tasks::Session>& session) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Lanes> lanes = lanes_[session.get()].lock();
  if (!lanes) lanes_[session.get()] = lanes = std::make_shared<Lanes>(session);
  return lanes;
}

std::vector<Results> DecodingBatches::run(tasks::Session& session, std::size_t count, const Decode& decode, int threads,
                                          const Thresholds& thresholds) {
  const std::shared_ptr<Lanes> lanes = lanes_of(session_for(session, count));
  std::vector<std::future<Results>> futures(count);
  const auto submit = [&](std::size_t k) {
    media::DecodedFrame pixels = decode(k);
    const auto promise = std::make_shared<std::promise<Results>>();
    futures[k] = promise->get_future();
    FairSemaphore& room = lanes->room;
    room.lock();
    lanes->batcher.submit(std::move(pixels), thresholds,
                          [&room, promise](Results found, const std::optional<std::string>& failure) {
                            room.unlock();
                            failure ? promise->set_exception(std::make_exception_ptr(Error(*failure)))
                                    : promise->set_value(std::move(found));
                          });
  };
  std::future<void> submitting = std::async(std::launch::deferred, [&] { parallel_for(count, submit, threads); });
  submitting.wait();
  // Even after a failure, since the caller keeps some of the pixels.
  for (const std::future<Results>& future : futures) {
    if (future.valid()) future.wait();
  }
  submitting.get();
  std::vector<Results> results;
  results.reserve(count);
  for (std::future<Results>& future : futures) results.push_back(future.get());
  return results;
}

}  // namespace pipeline

std::vector<Results> TaskBase::batch(std::span<const ImageView> images, const Thresholds& thresholds) const {
  return pipeline::run_all(*session_, images, thresholds);
}

}  // namespace saccade
