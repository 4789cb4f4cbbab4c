// The last stage: from a source's `inferring` queue through the three steps of its sink. A thread takes as many frames
// at once as it can do in a moment. Waiting for the mutex for each step of each frame would take far longer than light
// outputs do, and two of the steps are for one thread at a time.
#include <algorithm>

#include "pipeline/run.hpp"

namespace saccade::pipeline {
namespace {

/// Several times what it takes to wake a thread.
constexpr double kMomentSeconds = 300e-6;
/// Frames may turn heavy at any time, as when crops begin.
constexpr double kMostFramesAtOnce = 32;

std::size_t frames_in_a_moment(std::size_t frames, double seconds) {
  const double fitting = kMomentSeconds * static_cast<double>(frames) / std::max(seconds, 1e-9);
  return static_cast<std::size_t>(std::clamp(fitting, 1.0, kMostFramesAtOnce));
}

bool write_frame(Run& run, Source& source, Slot& slot) {
  try {
    if (slot.failure) {
      run.report(slot.frame.item->source(), *slot.failure);
      return false;
    }
    const trace::Span span("write");
    source.sink->write(slot.frame);
    return true;
  } catch (...) {
    source.has_write_error = true;
    run.abandon();
    return false;
  }
}

class OutputThread {
 public:
  OutputThread(Run& run, Source& source) : run_(run), source_(source), lock_(run.mutex) {}

  void run() {
    while (true) {
      source_.has_results.wait(lock_, [&] { return can_follow() || source_.is_drained(); });
      if (!can_follow()) break;
      follow_and_render();
      if (source_.is_writing) continue;
      // Whichever thread finds nobody writing writes all that is next in order, so none waits for its turn.
      source_.is_writing = true;
      while (has_ready(source_.rendering)) write();
      source_.is_writing = false;
    }
    source_.has_results.notify_all();
  }

 private:
  [[nodiscard]] bool can_follow() const { return !source_.is_following && has_ready(source_.inferring); }

  void follow_and_render() {
    taken_.clear();
    while (has_ready(source_.inferring) && taken_.size() < source_.frames_to_render) {
      taken_.push_back(&move_first(source_.inferring, source_.rendering));
    }
    source_.is_following = true;
    double seconds = step("follow", run_.summary.following, &Sink::follow);
    source_.is_following = false;
    if (can_follow()) source_.has_results.notify_one();
    seconds += step("render", run_.summary.rendering, &Sink::render);
    source_.frames_to_render = frames_in_a_moment(taken_.size(), seconds);
    for (Slot* slot : taken_) slot->is_ready = true;
  }

  double step(const char* name, Load& load, void (Sink::*work)(Frame&)) {
    if (source_.is_broken) return 0;
    return run_.work_unlocked(lock_, load, [&] {
      for (Slot* slot : taken_) {
        const trace::Span span(name);
        if (!slot->failure) slot->failure = failure_of([&] { (*source_.sink.*work)(slot->frame); });
      }
    });
  }

  void write() {
    taken_.clear();
    for (Slot& slot : source_.rendering) {
      if (!slot.is_ready || taken_.size() == source_.frames_to_write) break;
      taken_.push_back(&slot);
    }
    bool is_broken = source_.is_broken;
    const double seconds = run_.work_unlocked(lock_, run_.summary.writing, [&] {
      for (Slot* slot : taken_) {
        slot->is_written = !is_broken && write_frame(run_, source_, *slot);
        if (!slot->is_written && (source_.reader || source_.has_write_error)) is_broken = true;
        slot->clear();
      }
    });
    source_.frames_to_write = frames_in_a_moment(taken_.size(), seconds);
    source_.is_broken = is_broken;
    if (is_broken) source_.halt();
    for (const Slot* slot : taken_) retire(*slot);
    if (!run_.stopped && run_.setup.has_had_enough()) run_.stop();
    if (source_.is_live()) wake_lanes(run_, source_);
  }

  void retire(const Slot& first) {
    if (first.is_written) {
      ++run_.summary.frames;
      run_.summary.latencies.add(run_.seconds_since(first.decoded_at));
    } else {
      source_.has_lost_frames = true;
    }
    source_.recycle_first(source_.rendering);
  }

  Run& run_;
  Source& source_;
  Lock lock_;
  std::vector<Slot*> taken_;
};

}  // namespace

void output_frames(Run& run, Source& source) { OutputThread(run, source).run(); }

}  // namespace saccade::pipeline
