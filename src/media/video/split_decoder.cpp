// A segment's decoder starts at its key packet, passes over whatever comes out before that packet's picture, and goes
// on into the next segment until that one's key picture comes out. So in an open group of pictures, the frames that
// follow a key frame in the file but are shown before it come from the decoder that has their references. Both
// decoders make the key picture, and must agree on it. Where a key packet gives no key picture, as with intra refresh,
// the decoder before it goes on, and the segment is dropped.
#include "media/video/split_decoder.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "gpu/memory.hpp"
#include "media/convert.hpp"
#include "media/video/frame_maker.hpp"
#include "media/video/handover.hpp"
#include "media/video/nvdec.hpp"

namespace saccade::media {
namespace {

using Lock = std::unique_lock<std::mutex>;

/// A seam costs a few frames that are decoded twice.
constexpr std::int64_t kFewestPacketsInASegment = 48;
/// Thousands of frames may wait, and to allocate and free each by itself would take as long as decoding it.
constexpr std::size_t kFramesInASlab = 16;
/// The frames that wait for all engines may take one part in so many of the GPU's memory that is free at the start.
constexpr std::size_t kMemoryParts = 5;
/// Packets by which the lead grows each time that the caller has to wait.
constexpr std::int64_t kLeadStep = 32;

/// Whether an H.264 packet is an IDR picture, which refers to nothing before it, nor lets anything else do so.
bool is_idr(const AVPacket& packet, const AVCodecParameters& coding) {
  constexpr int kSlice = 1;
  constexpr int kIdrSlice = 5;
  // Its units follow their lengths where the header is MP4's record, and else start codes.
  const std::size_t length_bytes =
      coding.extradata_size > 4 && coding.extradata[0] == 1 ? (coding.extradata[4] & 3) + 1 : 0;
  const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
  for (std::size_t at = 0; at < bytes.size();) {
    std::size_t length = 0;
    for (std::size_t k = 0; k < length_bytes && at < bytes.size(); ++k) length = length << 8 | packet.data[at++];
    if (length_bytes == 0) at = std::min(bytes.find(std::string_view("\0\0\1", 3), at), bytes.size()) + 3;
    const int type = at < bytes.size() ? packet.data[at] & 0x1f : 0;
    if (type == kSlice || type == kIdrSlice) return type == kIdrSlice;
    at += length;
  }
  return false;
}

/// Enough of a frame to show whether two decoders agree on it: one that lacked a parameter set would spoil all rows.
std::string sample_of(const DecodedFrame& frame) {
  const ImageView& view = frame.view;
  const int rows = std::min(16, view.height / 2);
  std::string pixels((rows - 1) * view.pitch + view.width, '\0');
  GpuWork& work = GpuWork::of_this_thread(frame.gpu);
  work.stream->copy(pixels.data(), view.data + view.height / 2 * view.pitch, pixels.size());
  work.wait();
  std::string sample = fmt::format("{} {} {} ", view.width, view.height, static_cast<int>(view.coding));
  for (int row = 0; row < rows; ++row) sample.append(pixels, row * view.pitch, view.width);
  return sample;
}

}  // namespace

/// FFmpeg's choice between a picture's two stamps depends on all pictures before, which no segment's decoder has seen.
class StampChooser {
 public:
  std::int64_t choose(const AVFrame& picture) {
    shown_.note(picture.pts, picture.pkt_dts);
    decoded_.note(picture.pkt_dts, picture.pts);
    const bool trusts_shown = shown_.faults <= decoded_.faults || picture.pkt_dts == AV_NOPTS_VALUE;
    return trusts_shown && picture.pts != AV_NOPTS_VALUE ? picture.pts : picture.pkt_dts;
  }

 private:
  struct Series {
    void note(std::int64_t stamp, std::int64_t other) {
      if (stamp != AV_NOPTS_VALUE && stamp <= last) ++faults;
      if (stamp != AV_NOPTS_VALUE || other != AV_NOPTS_VALUE) last = stamp != AV_NOPTS_VALUE ? stamp : other;
    }

    std::int64_t last = INT64_MIN;
    std::int64_t faults = 0;
  };

  Series shown_;
  Series decoded_;
};

struct Segment {
  std::int64_t key = 0;    ///< Its first packet's number; 0 for the stream's start, whatever that is.
  std::size_t cursor = 0;  ///< The place in the stream of the packet that its decoder takes next.
  bool needs_flush = false;
  bool is_taken = false;
  bool is_starved = false;
  bool is_dropped = false;
  bool is_over = false;
  std::deque<Picture> pictures{};
  std::string first_sample{};
  // Once it is over.
  std::int64_t next_key = 0;  ///< 0 at the stream's end.
  std::string next_sample{};
  std::string failure{};
};

class SplitDecoder::State {
 public:
  State(const gpu::Device& device, int engines, const AVStream& video, Opener open)
      : device_(device),
        coding_(copy_of(*video.codecpar)),
        time_base_(video.time_base),
        turn_(turn_of(video)),
        open_(std::move(open)),
        engines_(engines),
        frame_bytes_of_a_worker_(gpu::free_bytes(device) / kMemoryParts / engines),
        frames_(device) {}

  ~State() {
    {
      const Lock lock(mutex_);
      is_stopped_ = true;
    }
    has_work_.notify_all();
  }

  void send(const AVPacket* packet) {
    const Lock lock(mutex_);
    if (packet == nullptr) {
      has_all_packets_ = true;
    } else {
      const std::int64_t number = number_of(*packet);
      if (last_sent_ == 0) {
        add_segment({});
      } else if (is_key(*packet) && (packet->flags & AV_PKT_FLAG_DISCARD) == 0 &&
                 number - last_key_ >= kFewestPacketsInASegment) {
        // After a flush of H.264, FFmpeg starts the engine anew, which takes as long as dozens of frames.
        const bool splices = coding_->codec_id == AV_CODEC_ID_H264 && is_idr(*packet, *coding_);
        add_segment({.key = last_key_ = number, .cursor = first_place_ + packets_.size(), .needs_flush = !splices});
      }
      last_sent_ = number;
      bytes_ += footprint(*packet);
      packets_.push_back(own(av().av_packet_clone(packet)));
    }
    if (std::ranges::any_of(segments_, [](const auto& segment) { return segment->is_starved; })) has_work_.notify_all();
  }

  std::optional<int> receive(Picture& picture) {
    Lock lock(mutex_);
    for (bool has_waited = false;;) {
      if (segments_.empty()) return has_all_packets_ ? AVERROR_EOF : AVERROR(EAGAIN);
      Segment& head = *segments_.front();
      if (wants_packet(head)) return AVERROR(EAGAIN);
      if (!head.pictures.empty()) return take_picture(head, picture);
      if (!head.is_over) {
        if (!std::exchange(has_waited, true)) lead_ = std::min(lead_ + kLeadStep, most_frames_);
        has_output_.wait(lock);
      } else if (!head.failure.empty() || head.next_key == 0) {
        failure_ = head.failure;
        return failure_.empty() ? std::optional(AVERROR_EOF) : std::nullopt;
      } else {
        pass_seam();
      }
    }
  }

  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  /// A thread's decoder.
  struct Worker {
    std::string failure;
    std::optional<Nvdec> nvdec;
    Av<AVCodecContext> codec;
    bool is_drained = false;
  };

  // The caller's side. The mutex is held.

  using Segments = std::deque<std::shared_ptr<Segment>>;

  Segments::iterator segment_at(std::int64_t key) {
    return std::ranges::find(segments_, key, [](const auto& segment) { return segment->key; });
  }

  void add_segment(Segment segment) {
    segments_.push_back(std::make_shared<Segment>(std::move(segment)));
    const auto unfinished = std::ranges::count_if(segments_, [](const auto& other) { return !other->is_over; });
    // Its owner has counted the first worker. To start one for which no engine is idle would only cost time.
    if (workers_.empty() || (std::ssize(workers_) < unfinished && EngineUse::count_on(device_) < engines_)) {
      if (!workers_.empty()) further_uses_.emplace_back(device_);
      workers_.emplace_back([this] { work(); });
    }
    has_work_.notify_all();
  }

  [[nodiscard]] bool wants_packet(const Segment& head) const {
    if (has_all_packets_) return false;
    if (head.pictures.empty() && head.is_starved && head.cursor == first_place_ + packets_.size()) return true;
    return last_sent_ - last_given_ < lead_ && segments_.size() <= 2 * workers_.size() && bytes_ < kMostBytesAhead;
  }

  std::optional<int> take_picture(Segment& head, Picture& picture) {
    if (!expected_sample_.empty() && std::exchange(expected_sample_, {}) != head.first_sample) {
      failure_ = "a key frame depends on what comes before it";
      return std::nullopt;
    }
    picture = std::move(head.pictures.front());
    head.pictures.pop_front();
    picture.coded->best_effort_timestamp = stamps_.choose(*picture.coded);
    const std::int64_t number = number_of(*picture.coded);
    if (number > head.key && segment_at(number) != segments_.end())
      drop_segments_before(number + 1, segments_.begin() + 1);
    last_given_ = std::max(last_given_, number);
    const ImageView& view = picture.frame->view;
    const std::size_t frame_bytes = static_cast<std::size_t>(view.pitch) * view.height * 3 / 2;
    most_frames_ = std::max<std::int64_t>(workers_.size() * frame_bytes_of_a_worker_ / frame_bytes, kLeadStep);
    lead_ = std::min(lead_, most_frames_);

    const std::size_t needed =
        std::ranges::min(segments_, {}, [](const auto& segment) { return segment->cursor; })->cursor;
    for (; first_place_ < needed && number_of(*packets_.front()) <= last_given_; ++first_place_) {
      bytes_ -= footprint(*packets_.front());
      packets_.pop_front();
    }
    return 0;
  }

  void pass_seam() {
    const std::int64_t key = segments_.front()->next_key;
    expected_sample_ = std::move(segments_.front()->next_sample);
    drop_segments_before(key, segments_.begin());
  }

  void drop_segments_before(std::int64_t key, const Segments::iterator& from) {
    auto to = from;
    for (; to != segments_.end() && (*to)->key < key; ++to) (*to)->is_dropped = true;
    segments_.erase(from, to);
    has_work_.notify_all();
  }

  // The workers' side.

  void work() {
    Worker worker;
    worker.nvdec.emplace(device_, FrameMemory(frames_, kFramesInASlab),
                         [&](const std::string& cause) { worker.failure = cause; });
    Complaints unheard;  // Keeps FFmpeg's lines off the terminal: software will find any damage again.
    const Complaints::Scope scope(unheard);
    while (const std::shared_ptr<Segment> segment = await_segment()) {
      try {
        decode(worker, *segment);
      } catch (const std::exception& error) {
        worker.failure = error.what();
      }
      const std::string failure = std::exchange(worker.failure, {});
      if (!failure.empty()) {
        worker.codec.reset();
        worker.nvdec.emplace(device_, FrameMemory(frames_, kFramesInASlab),
                             [&](const std::string& cause) { worker.failure = cause; });
      }
      const Lock lock(mutex_);
      segment->failure = failure;
      segment->is_over = true;
      has_output_.notify_one();
    }
    worker.codec.reset();
  }

  /// Null once it is stopped.
  std::shared_ptr<Segment> await_segment() {
    Lock lock(mutex_);
    for (; !is_stopped_; has_work_.wait(lock)) {
      for (const std::shared_ptr<Segment>& segment : segments_) {
        if (!std::exchange(segment->is_taken, true)) return segment;
      }
    }
    return nullptr;
  }

  /// Null at the stream's end, and none if the segment is no longer wanted.
  std::optional<std::shared_ptr<const AVPacket>> await_packet(Segment& segment) {
    Lock lock(mutex_);
    const auto has_packet = [&] { return segment.cursor < first_place_ + packets_.size(); };
    while (!is_stopped_ && !segment.is_dropped && !has_all_packets_ && !has_packet()) {
      segment.is_starved = true;
      if (&segment == segments_.front().get()) has_output_.notify_one();
      has_work_.wait(lock);
    }
    segment.is_starved = false;
    if (is_stopped_ || segment.is_dropped) return std::nullopt;
    return has_packet() ? packets_[segment.cursor++ - first_place_] : nullptr;
  }

  /// Whether the segment ends before this picture.
  bool ends_at(const Segment& segment, const AVFrame& picture) {
    const std::int64_t number = number_of(picture);
    if (number <= segment.key || picture.pict_type != AV_PICTURE_TYPE_I || !is_key(picture)) return false;
    const Lock lock(mutex_);
    return segment_at(number) != segments_.end();
  }

  void prepare(Worker& worker, const Segment& segment) const {
    if (!worker.codec) {
      worker.codec =
          worker.nvdec->open_codec(*coding_, false, [&](AVCodecContext& codec) { open_(codec, *coding_, time_base_); });
    } else if (segment.needs_flush || worker.is_drained) {
      av().avcodec_flush_buffers(worker.codec.get());
      worker.codec->flags &= ~AV_CODEC_FLAG_OUTPUT_CORRUPT;
    }
    worker.is_drained = false;
  }

  /// Where NVDEC fails, it has told the worker why.
  void decode(Worker& worker, Segment& segment) {
    prepare(worker, segment);
    if (!worker.codec) return;
    Nvdec& nvdec = *worker.nvdec;
    AVCodecContext& codec = *worker.codec;
    const Av<AVFrame> picture = own(av().av_frame_alloc());
    bool is_joining = segment.key != 0;
    bool has_sent = false;
    int delay = 0;
    for (int errors = 0; errors < kMaxErrorsInARow;) {
      nvdec.set_joining(is_joining);
      const std::optional<int> status = nvdec.receive(codec, *picture);
      if (!status) return;
      if (*status == AVERROR_EOF) break;
      if (*status == AVERROR(EAGAIN)) {
        const auto packet = await_packet(segment);
        if (!packet) return;
        has_sent = true;
        worker.is_drained = *packet == nullptr;
        if (worker.is_drained && segment.key != 0) codec.flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;  // See Handover.
        if (!nvdec.send(codec, packet->get())) return;
      } else if (*status < 0) {
        ++errors;
      } else if (is_joining) {
        if (!has_sent || number_of(*picture) != segment.key || picture->data[0] == nullptr) continue;
        is_joining = false;
        delay = codec.has_b_frames;
        deliver(nvdec, segment, *picture);
      } else if (segment.key != 0 && codec.codec_id == AV_CODEC_ID_H264 && codec.has_b_frames > delay) {
        // It has dropped a frame that came later than the header allows, where one decoder might have known better.
        fail("its frames are further out of order than it says");
      } else if (!deliver(nvdec, segment, *picture)) {
        return;
      }
    }
    if (is_joining) fail("a key frame cannot be decoded by itself");
  }

  /// False if the picture is the next segment's.
  bool deliver(Nvdec& nvdec, Segment& segment, const AVFrame& picture) {
    Picture copy{own(av().av_frame_alloc()), nvdec.start_copy(picture, turn_of(picture, turn_))};
    nvdec.finish_copy();
    av_check(av().av_frame_copy_props(copy.coded.get(), &picture));
    const bool is_next = ends_at(segment, picture);
    std::string sample = is_next || number_of(picture) == segment.key ? sample_of(*copy.frame) : "";
    const Lock lock(mutex_);
    if (is_next) {
      segment.next_key = number_of(picture);
      segment.next_sample = std::move(sample);
      return false;
    }
    if (!sample.empty()) segment.first_sample = std::move(sample);
    segment.pictures.push_back(std::move(copy));
    if (&segment == segments_.front().get()) has_output_.notify_one();
    return true;
  }

  const gpu::Device& device_;
  const Av<AVCodecParameters> coding_;
  const AVRational time_base_;
  const Turn turn_;
  const Opener open_;
  const int engines_;
  const std::size_t frame_bytes_of_a_worker_;
  const gpu::MemoryPool frames_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_output_;
  std::deque<std::shared_ptr<const AVPacket>> packets_;
  std::size_t first_place_ = 0;  ///< In the stream, of the first of those.
  std::size_t bytes_ = 0;
  bool has_all_packets_ = false;
  Segments segments_;
  bool is_stopped_ = false;

  // Packets' numbers, and their counts.
  std::int64_t last_sent_ = 0;
  std::int64_t last_key_ = 0;
  std::int64_t last_given_ = 0;
  std::int64_t lead_ = kLeadStep;
  std::int64_t most_frames_ = kLeadStep;

  std::string expected_sample_;
  StampChooser stamps_;
  std::string failure_;
  std::vector<EngineUse> further_uses_;
  std::vector<std::jthread> workers_;  // Last, so that they end first.
};

SplitDecoder::SplitDecoder(const gpu::Device& device, int engines, const AVStream& video, Opener open)
    : state_(std::make_unique<State>(device, engines, video, std::move(open))) {}

SplitDecoder::~SplitDecoder() = default;
void SplitDecoder::send(const AVPacket* packet) { state_->send(packet); }
std::optional<int> SplitDecoder::receive(Picture& picture) { return state_->receive(picture); }
const std::string& SplitDecoder::failure() const { return state_->failure(); }

}  // namespace saccade::media
