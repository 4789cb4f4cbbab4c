#pragma once

#include <atomic>
#include <condition_variable>
#include <list>

#include "core/trace.hpp"
#include "media/picture_reader.hpp"
#include "pipeline/pipeline.hpp"

namespace saccade::pipeline {

struct Source;

/// A frame on its way.
struct Slot {
  Frame frame;
  Source* source = nullptr;
  trace::Clock::time_point decoded_at;
  bool is_ready = false;  ///< For the stage that takes it from its queue.
  bool is_written = false;
  std::optional<std::string> failure;

  [[nodiscard]] std::int64_t pixels() const { return std::int64_t{frame.view.width} * frame.view.height; }

  /// Lets go of the pixels and keeps the rest of the memory.
  void clear() {
    frame.owner.reset();
    frame.drawing.reset();
    for (std::string& text : frame.texts) text.clear();
    failure.reset();
  }
};

/// Slots move between queues by splicing, so frames cost no allocation, and pointers to them last.
using Queue = std::list<Slot>;

inline bool has_ready(const Queue& queue) { return !queue.empty() && queue.front().is_ready; }

inline Slot& move_first(Queue& from, Queue& to) {
  to.splice(to.end(), from, from.begin());
  to.back().is_ready = false;
  return to.back();
}

/// An input while it is open. From `spare` on, the run's mutex guards it.
struct Source {
  std::size_t input = 0;
  std::optional<media::VideoReader> reader;
  std::list<media::PictureReader> picture_readers;  ///< One for each device that they are dealt to.
  std::unique_ptr<Sink> sink;
  int decoders = 1;
  int outputs = 1;

  // A frame goes through these in turn, and keeps its place in the order. It is in each during the stage that is named.
  Queue spare;
  Queue decoding;
  Queue inferring;
  Queue rendering;

  std::int64_t pictures_begun = 0;
  std::int64_t pixels = 0;
  std::int64_t dropped = 0;
  bool is_exhausted = false;         ///< Every frame has been given a slot.
  std::atomic<bool> halted = false;  ///< No more frames go to inference.
  bool is_broken = false;            ///< No more frames are written.
  bool has_write_error = false;
  bool has_lost_frames = false;
  bool is_following = false;
  bool is_writing = false;
  // How many frames a thread takes at once for these steps.
  std::size_t frames_to_render = 1;
  std::size_t frames_to_write = 1;
  std::condition_variable has_room;
  std::condition_variable has_results;

  [[nodiscard]] bool is_live() const { return reader && reader->info().live; }
  [[nodiscard]] std::size_t past_decoding() const { return inferring.size() + rendering.size(); }
  /// No more results will come.
  [[nodiscard]] bool is_drained() const { return inferring.empty() && (halted || (is_exhausted && decoding.empty())); }

  Slot& admit() {
    if (spare.empty()) spare.emplace_back().source = this;
    return move_first(spare, decoding);
  }

  void recycle_first(Queue& queue) {
    pixels -= queue.front().pixels();
    spare.splice(spare.begin(), queue, queue.begin());
    has_room.notify_one();
  }

  void halt() {
    halted = true;
    has_room.notify_all();
    has_results.notify_all();
  }
};

}  // namespace saccade::pipeline
