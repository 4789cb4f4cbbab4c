// The second stage: batches from all sources' `decoding` queues, through a device, into their `inferring` queues.
#include <algorithm>
#include <utility>

#include "pipeline/batcher.hpp"
#include "pipeline/run.hpp"

namespace saccade::pipeline {
namespace {

/// A frame on a GPU waits for that GPU, unless the model has ended up elsewhere.
bool suits(const Run& run, const Device& device, const Frame& frame) {
  const auto holds_frame = [&](const Device& any) { return any.session->gpu() == frame.gpu; };
  return frame.gpu < 0 || holds_frame(device) || std::ranges::none_of(run.devices, holds_frame);
}

bool has_frame_for(const Run& run, const Device& device, const Source& source) {
  // Behind a slow output, a live source's frames must stay where they can be dropped.
  const bool is_backed_up = source.is_live() && source.past_decoding() > run.lanes;
  return !source.halted && !is_backed_up && has_ready(source.decoding) &&
         suits(run, device, source.decoding.front().frame);
}

/// Takes a frame from each source in turn. It never waits to fill a batch: batches grow as the device falls behind.
void take_batch(Run& run, const Device& device, std::vector<Slot*>& batch) {
  for (std::size_t passed = 0; std::ssize(batch) < device.session->batch() && passed++ < run.open.size();) {
    Source& source = *run.open[run.turn++ % run.open.size()];
    if (!has_frame_for(run, device, source)) continue;
    batch.push_back(&move_first(source.decoding, source.inferring));
    passed = 0;
  }
}

}  // namespace

void wake_lanes(Run& run, const Source& source) {
  for (Device& device : run.devices) {
    if (has_frame_for(run, device, source)) device.has_frames.notify_one();
  }
}

void infer_frames(Run& run, Device& device) {
  std::vector<Slot*> batch;
  std::vector<Inference> inferences;
  Lock lock(run.mutex);
  while (true) {
    batch.clear();
    device.has_frames.wait(lock, [&] {
      take_batch(run, device, batch);
      return !batch.empty() || run.stopped;
    });
    if (batch.empty()) return;
    // This lane may have been woken for another frame than it took, or have uncovered one for another device.
    for (const Source* source : run.open) wake_lanes(run, *source);
    inferences.clear();
    for (Slot* slot : batch)
      inferences.push_back({&slot->frame, run.setup.thresholds, &slot->frame.results, &slot->failure});
    run.work_unlocked(lock, run.summary.inference, [&] { infer_batch(*device.session, inferences); });
    for (Slot* slot : batch) slot->is_ready = true;
    // One thread for each source, which wakes more if it needs them.
    const Source* woken = nullptr;
    for (Slot* slot : batch) {
      if (std::exchange(woken, slot->source) != slot->source) slot->source->has_results.notify_one();
    }
  }
}

}  // namespace saccade::pipeline
