#include "pipeline/batch.hpp"

#include <algorithm>
#include <future>

#include "core/error.hpp"
#include "core/fair_semaphore.hpp"
#include "core/numeric.hpp"
#include "core/parallel.hpp"
#include "pipeline/batcher.hpp"
#include "pipeline/failure.hpp"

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

class DecodingBatches::Lanes {
 public:
  explicit Lanes(const std::shared_ptr<tasks::Session>& session)
      : room_(2 * session->batch() * lanes_for(*session)), batcher_(session) {}

  std::future<Results> submit(media::DecodedFrame pixels, const Thresholds& thresholds) {
    const auto promise = std::make_shared<std::promise<Results>>();
    std::future<Results> future = promise->get_future();
    room_.lock();
    batcher_.submit(std::move(pixels), thresholds,
                    [this, promise](Results found, const std::optional<std::string>& failure) {
                      room_.unlock();
                      failure ? promise->set_exception(std::make_exception_ptr(Error(*failure)))
                              : promise->set_value(std::move(found));
                    });
    return future;
  }

 private:
  FairSemaphore room_;  ///< Enough to fill every lane twice. More would only hold pixels.
  Batcher batcher_;
};

Workers& DecodingBatches::decoders() {
  const std::lock_guard lock(mutex_);
  if (!decoders_) decoders_.emplace("the task", std::make_unique<Workers>());
  return **decoders_;
}

std::shared_ptr<DecodingBatches::Lanes> DecodingBatches::lanes_of(const std::shared_ptr<tasks::Session>& session) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Lanes> lanes = lanes_[session.get()].lock();
  if (!lanes) lanes_[session.get()] = lanes = std::make_shared<Lanes>(session);
  return lanes;
}

std::vector<Outcome> DecodingBatches::run(tasks::Session& session, std::size_t count, const Decode& decode, int threads,
                                          const Thresholds& thresholds) {
  const std::shared_ptr<Lanes> lanes = lanes_of(session_for(session, count));
  Workers& workers = decoders();
  workers.start(static_cast<int>(std::min<std::size_t>(count, threads)));
  std::vector<std::future<void>> submitted;
  std::vector<std::future<Results>> futures(count);
  std::vector<Outcome> outcomes(count);
  for (std::size_t k = 0; k < count; ++k) {
    const auto job =
        std::make_shared<std::packaged_task<void()>>([&, k] { futures[k] = lanes->submit(decode(k), thresholds); });
    submitted.push_back(job->get_future());
    workers.post([job] { (*job)(); });
  }
  // The last is likely to end last, so this thread sleeps about once.
  for (std::size_t k = count; k-- > 0;) {
    outcomes[k].failure = failure_of([&] {
      submitted[k].get();
      outcomes[k].results = futures[k].get();
    });
  }
  return outcomes;
}

}  // namespace pipeline

std::vector<Results> TaskBase::batch(std::span<const ImageView> images, const Thresholds& thresholds) const {
  return pipeline::run_all(*session_, images, thresholds);
}

}  // namespace saccade
