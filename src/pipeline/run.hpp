#pragma once

#include <mutex>
#include <thread>

#include "pipeline/failure.hpp"
#include "pipeline/source.hpp"

namespace saccade::pipeline {

using Lock = std::unique_lock<std::mutex>;
using Threads = std::vector<std::jthread>;

/// A session, which several threads, its lanes, run at once.
struct Device {
  std::shared_ptr<tasks::Session> session;
  std::condition_variable has_frames;
};

/// What the threads of a run share. One mutex guards it, with all sources' queues. That is held only to move a frame
/// between two queues, never while a frame is worked on.
struct Run {
  const Setup& setup;
  std::atomic<bool> stopped = false;

  std::mutex mutex;
  std::condition_variable changed;  ///< The run has reached another phase, or a source has ended.
  std::vector<Source*> open;
  std::size_t turn = 0;  ///< Among the open sources, for inference.
  std::optional<FirstFrame> first_frame;
  std::optional<trace::Clock::time_point> started;  ///< When the model was ready. The next three never change after it.
  std::list<Device> devices;
  std::size_t lanes = 0;
  std::size_t appetite = 0;  ///< How many frames all lanes hold with full batches.
  std::exception_ptr error;
  Summary summary;

  // These need the mutex held.

  void stop();
  /// Time before the model was ready does not count.
  [[nodiscard]] double seconds_between(trace::Clock::time_point start, trace::Clock::time_point end) const;
  [[nodiscard]] double seconds_since(trace::Clock::time_point start) const {
    return seconds_between(start, trace::Clock::now());
  }

  /// Gives the seconds that it took.
  template <typename Work>
  double work_unlocked(Lock& lock, Load& load, const Work& work) {
    lock.unlock();
    const trace::Clock::time_point start = trace::Clock::now();
    work();
    const trace::Clock::time_point end = trace::Clock::now();
    lock.lock();
    const double seconds = seconds_between(start, end);
    load.worked += seconds;
    return seconds;
  }

  // These need it free.

  /// From a catch block: ends the run with that exception, unless another came first.
  void abandon();
  void report(const std::string& message);
  void report(const std::string& name, const std::string& cause);
  /// Starts a thread whose exception ends the run.
  void spawn(Threads& threads, std::string name, std::function<void()> work);
};

// The stages. Each is the whole life of a thread, and several threads may run one.

void decode_frames(Run& run, Source& source);
void infer_frames(Run& run, Device& device);
void output_frames(Run& run, Source& source);

/// Wakes a lane of each device that could take the source's next frame. It needs the mutex held.
void wake_lanes(Run& run, const Source& source);

}  // namespace saccade::pipeline
