#include "pipeline/run.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace saccade::pipeline {

void Run::stop() {
  stopped = true;
  for (Source* source : open) source->halt();
  for (Device& device : devices) device.has_frames.notify_all();
  changed.notify_all();
}

double Run::seconds_between(trace::Clock::time_point start, trace::Clock::time_point end) const {
  return started && end > *started ? std::chrono::duration<double>(end - std::max(start, *started)).count() : 0;
}

void Run::abandon() {
  const Lock lock(mutex);
  if (!error) error = std::current_exception();
  stop();
}

void Run::report(const std::string& message) {
  setup.on_failure(message);
  const Lock lock(mutex);
  ++summary.failures;
}

void Run::report(const std::string& name, const std::string& cause) {
  report(cause.find(name) != std::string::npos ? cause : fmt::format("{}: {}", name, cause));
}

void Run::spawn(Threads& threads, std::string name, std::function<void()> work) {
  threads.emplace_back([this, name = std::move(name), work = std::move(work)] {
    try {
      trace::name_thread(name);
      work();
    } catch (...) {
      abandon();
    }
  });
}

}  // namespace saccade::pipeline
