#include "core/workers.hpp"

namespace saccade {

void Workers::start(int count) {
  const std::lock_guard lock(mutex_);
  while (std::ssize(threads_) < count) threads_.emplace_back([this](const std::stop_token& stop) { run(stop); });
}

void Workers::post(std::function<void()> job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  posted_.notify_one();
}

void Workers::run(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!posted_.wait(lock, stop, [this] { return !jobs_.empty(); })) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace saccade
