#include "ops/preprocess/upload.hpp"

#include <atomic>
#include <cstring>
#include <future>
#include <thread>
#include <vector>

#include "core/numeric.hpp"
#include "core/parallel.hpp"
#include "core/trace.hpp"

namespace saccade::ops {
namespace {

/// One piece crosses the bus while the next is staged. Staging this much takes longer than the call that sends it.
constexpr i64 kPieceBytes = 256 << 10;
/// One core stages about 10 GB/s, a fraction of what the bus takes. With so many pieces a thread repays its start.
constexpr int kPiecesPerThread = 12;

}  // namespace

/// Copies a picture into pinned memory from the top, in pieces of some rows of all its planes. Helpers share the work
/// on a large one. Only the caller sends, since a new thread's first call to the driver is slow.
class PictureUpload::Staging {
 public:
  /// The target's planes are in `pixels`, and lie in the same way in `pinned`. Its first has so many rows.
  void start(const Region& source, const Region& target, int rows, std::byte* pinned, std::byte* pixels) {
    source_ = source;
    target_ = target;
    rows_ = rows;
    pinned_ = pinned;
    pixels_ = pixels;
    piece_rows_ = static_cast<int>(round_up(larger<i64>(kPieceBytes / target.planes[0].pitch, 1), 2));
    pieces_ = static_cast<int>(ceil_div(rows, piece_rows_));
    if (std::ssize(is_staged_) < pieces_) is_staged_ = std::vector<std::atomic<bool>>(pieces_);
    for (std::atomic<bool>& flag : is_staged_) flag.store(false, std::memory_order_relaxed);
    next_ = sent_ = 0;
    const int wanted = pieces_ / kPiecesPerThread;
    const int threads = wanted > 1 ? smaller(wanted, usable_cores()) : 1;
    for (int helper = 1; helper < threads; ++helper) {
      helpers_.push_back(std::async(std::launch::async, [this] {
        while (stage_next()) continue;
      }));
    }
  }

  void join() { helpers_.clear(); }

  void send(gpu::Stream& stream, int end) {
    const bool needs_all = target_.rows_kept != 0 || end >= rows_;
    const int needed = needs_all ? pieces_ : static_cast<int>(ceil_div(end, piece_rows_));
    while (sent_ < needed) {
      if (!is_staged_[sent_] && !stage_next()) std::this_thread::yield();
      const int first = sent_;
      while (sent_ < pieces_ && is_staged_[sent_]) ++sent_;
      for (int plane = 0; plane < plane_count(source_); ++plane) {
        const i64 offset = offset_of(plane, first_row(plane, first));
        stream.copy(pixels_ + offset, pinned_ + offset, offset_of(plane, first_row(plane, sent_)) - offset);
      }
    }
  }

 private:
  [[nodiscard]] int first_row(int plane, int piece) const {
    const int row = smaller(piece * piece_rows_, rows_);
    return plane == 0 || target_.rows_kept != 0 ? row : (row + 1) / 2;
  }

  [[nodiscard]] i64 offset_of(int plane, int row) const {
    return reinterpret_cast<const std::byte*>(target_.planes[plane].row(row)) - pixels_;
  }

  [[nodiscard]] int source_row(int plane, int row) const {
    const int rows_kept = target_.rows_kept;
    if (rows_kept == 0) return row;
    const Blend blend = source_.rows.blend_at(larger(source_.rows.start, 0) + row / rows_kept);
    const int luma_row = row % rows_kept == 0 ? blend.first : blend.second;
    return plane == 0 ? luma_row : source_.chroma_row(luma_row);
  }

  /// False if all pieces have been taken.
  bool stage_next() {
    if (next_ >= pieces_) return false;
    const int piece = next_++;
    if (piece >= pieces_) return false;
    for (int plane = 0; plane < plane_count(source_); ++plane) {
      const int first = first_row(plane, piece);
      const int end = first_row(plane, piece + 1);
      const i64 row_bytes = target_.planes[plane].pitch;
      // A long copy writes whole cache lines without reading them first, and is a third faster.
      const int rows_at_once = target_.rows_kept == 0 && source_.planes[plane].pitch == row_bytes ? end - first : 1;
      for (int row = first; row < end; row += rows_at_once) {
        std::memcpy(pinned_ + offset_of(plane, row), source_.planes[plane].row(source_row(plane, row)),
                    rows_at_once * row_bytes);
      }
    }
    is_staged_[piece] = true;
    return true;
  }

  Region source_{};
  Region target_{};
  int rows_ = 0;
  std::byte* pinned_ = nullptr;
  std::byte* pixels_ = nullptr;
  int piece_rows_ = 0;
  int pieces_ = 0;
  std::vector<std::atomic<bool>> is_staged_;
  std::atomic<int> next_ = 0;
  int sent_ = 0;
  std::vector<std::future<void>> helpers_;  ///< Last, so that they end before the rest does.
};

PictureUpload::PictureUpload() : staging_(std::make_unique<Staging>()) {}
PictureUpload::PictureUpload(PictureUpload&&) noexcept = default;
PictureUpload::~PictureUpload() = default;

Region PictureUpload::send(gpu::Stream& stream, const Region& source, int only_input_height) {
  const Region target = begin(stream.device(), source, only_input_height);
  send_rows(stream, source.rows.source);
  return target;
}

Region PictureUpload::begin(const gpu::Device& device, const Region& source, int only_input_height) {
  staging_->join();
  const int input_rows =
      smaller(source.rows.start + source.rows.size, only_input_height) - larger(source.rows.start, 0);
  // Shrunk by an odd whole number, as 1080 rows are to 360, each row of the input is exactly one of the picture's.
  const bool is_one_row = source.rows.source % source.rows.size == 0 && source.rows.source / source.rows.size % 2 == 1;
  const int rows_kept = is_one_row ? 1 : 2;
  std::size_t whole_bytes = 0;
  std::size_t kept_bytes = 0;
  for (int plane = 0; plane < plane_count(source); ++plane) {
    const std::size_t row_bytes = plane_row_bytes(source, plane);
    whole_bytes += plane_rows(source, plane) * row_bytes;
    kept_bytes += input_rows * rows_kept * row_bytes;
  }
  const std::size_t bytes = only_input_height != 0 ? smaller(whole_bytes, kept_bytes) : whole_bytes;
  if (pixels_.size() < bytes) {
    pixels_ = {};
    pinned_ = {};
    pinned_ = gpu::Allocation::pinned(device, bytes);
    pixels_ = gpu::Allocation::on_device(device, bytes);
  }

  Region target = source;
  target.rows_kept = bytes < whole_bytes ? rows_kept : 0;
  const u8* start = reinterpret_cast<const u8*>(pixels_.data());
  for (int plane = 0; plane < plane_count(source); ++plane) {
    target.planes[plane] = {start, plane_row_bytes(source, plane)};
    start = target.planes[plane].row(bytes < whole_bytes ? input_rows * rows_kept : plane_rows(source, plane));
  }
  staging_->start(source, target, bytes < whole_bytes ? input_rows * rows_kept : source.rows.source, pinned_.data(),
                  pixels_.data());
  return target;
}

void PictureUpload::send_rows(gpu::Stream& stream, int end) {
  const trace::Span span("upload");
  staging_->send(stream, end);
}

}  // namespace saccade::ops
