// The first stage: from a source to its `decoding` queue.
#include "pipeline/run.hpp"
#include "pipeline/turn.hpp"

namespace saccade::pipeline {
namespace {

/// Frames of a live source that may wait for inference. A few are needed, as networks deliver in bursts.
constexpr std::size_t kLiveBacklog = 4;

/// Past this, a source starts no more frames, so that a folder of huge pictures fits in memory. Each of its output
/// threads can still have a phone's photograph, and the next one.
std::int64_t most_pixels_in_flight(const Source& source) {
  constexpr std::int64_t kForEachThread = 25'000'000;
  return kForEachThread * std::clamp(source.outputs, 4, 32);
}

/// Waits until the source may have one more frame in flight. False if it has been halted.
bool await_room(const Run& run, Lock& lock, Source& source) {
  source.has_room.wait(lock, [&] {
    // Enough for every thread to hold a frame, and for a second round of batches to stand ready.
    const std::size_t most = source.decoders + source.outputs + 2 * run.appetite / run.open.size() + 2;
    const std::size_t held = source.decoding.size() + source.past_decoding();
    return source.halted || source.is_exhausted ||
           (held < most && (source.pixels < most_pixels_in_flight(source) || held < 2));
  });
  return !source.halted && !source.is_exhausted;
}

void offer(Run& run, Slot& slot) {
  slot.decoded_at = trace::Clock::now();
  slot.is_ready = true;
  slot.source->pixels += slot.pixels();
  wake_lanes(run, *slot.source);
  if (run.first_frame) return;
  run.first_frame = {{slot.frame.view.width, slot.frame.view.height},
                     slot.source->is_live(),
                     slot.frame.video != nullptr ? slot.frame.video->frames : 0};
  run.changed.notify_all();
}

/// Builds any engine that a picture's size needs, so that no lane waits for that while other pictures are ready.
void prepare_for(const std::list<Device>& devices, const ImageView& picture) {
  // The lane that runs the picture tells of a failure.
  for (const Device& device : devices) failure_of([&] { device.session->prepare({picture.width, picture.height}); });
}

/// Pictures are dealt to the devices a batch at a time.
const media::PictureReader& reader_of_next_picture(const Run& run, const Source& source) {
  const std::int64_t batch = run.started ? run.devices.front().session->batch() : 1;
  return *std::next(source.picture_readers.begin(), source.pictures_begun / batch % std::ssize(source.picture_readers));
}

void decode_pictures(Run& run, Lock& lock, Source& source) {
  const std::vector<const Item*>& pictures = run.setup.inputs[source.input].items;
  const Selection& selection = run.setup.selection;
  const std::int64_t count = selection.count_among(std::ssize(pictures));
  while (await_room(run, lock, source) && source.pictures_begun < count) {
    const media::PictureReader& reader = reader_of_next_picture(run, source);
    const std::int64_t index = selection.index_of(source.pictures_begun++);
    Slot& slot = source.admit();
    const bool has_devices = run.started.has_value();
    run.work_unlocked(lock, run.summary.decoding, [&] {
      Frame& frame = slot.frame;
      frame.item = pictures[index];
      const trace::Span span("decode", frame.item->source());
      slot.failure = failure_of([&] {
        static_cast<media::DecodedFrame&>(frame) = reader.read(frame.item->path);
        frame.index = index;
        turn(frame, selection.rotate, selection.flip);
      });
      if (slot.failure) run.report(frame.item->source(), *slot.failure);
      if (!slot.failure && has_devices) prepare_for(run.devices, frame.view);
    });
    if (!slot.failure) {
      offer(run, slot);
      continue;
    }
    source.has_lost_frames = true;
    source.decoding.remove_if([&](const Slot& other) { return &other == &slot; });
    wake_lanes(run, source);
    source.has_room.notify_one();
  }
}

std::optional<media::DecodedFrame> read_selected(Source& source, const Selection& selection) {
  while (!source.halted) {
    const trace::Span span("decode", source.reader->info().name);
    std::optional<media::DecodedFrame> frame = source.reader->read();
    if (!frame || frame->index > selection.last) break;
    if (frame->index < selection.first || (frame->index - selection.first) % selection.step != 0) continue;
    turn(*frame, selection.rotate, selection.flip);
    return frame;
  }
  return std::nullopt;
}

void decode_video(Run& run, Lock& lock, Source& source) {
  const media::VideoInfo& video = source.reader->info();
  Load unmeasured;
  while (video.live || await_room(run, lock, source)) {
    std::optional<media::DecodedFrame> frame;
    std::optional<std::string> failure;
    run.work_unlocked(lock, video.live ? unmeasured : run.summary.decoding, [&] {
      failure = failure_of([&] { frame = read_selected(source, run.setup.selection); });
      if (failure) run.report(video.name, *failure);
    });
    if (failure) source.has_lost_frames = true;
    if (!frame) break;
    if (video.live && source.decoding.size() == kLiveBacklog) {
      source.decoding.front().clear();
      source.recycle_first(source.decoding);
      ++source.dropped;
    }
    Slot& slot = source.admit();
    static_cast<media::DecodedFrame&>(slot.frame) = std::move(*frame);
    slot.frame.item = run.setup.inputs[source.input].items[0];
    slot.frame.video = &video;
    offer(run, slot);
    if (slot.frame.index == run.setup.selection.last) break;
  }
}

}  // namespace

void decode_frames(Run& run, Source& source) {
  Lock lock(run.mutex);
  source.reader ? decode_video(run, lock, source) : decode_pictures(run, lock, source);
  source.is_exhausted = true;
  source.has_room.notify_all();
  source.has_results.notify_all();
  run.changed.notify_all();
}

}  // namespace saccade::pipeline
