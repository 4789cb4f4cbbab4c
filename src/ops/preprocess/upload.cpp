#include "ops/preprocess/upload.hpp"

#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

#include "core/parallel.hpp"
#include "core/trace.hpp"

namespace saccade::ops {
namespace {

/// One piece crosses the bus while the next is staged. Staging this much takes longer than the call that sends it.
constexpr std::size_t kPieceBytes = 256 << 10;
/// One core stages about 10 GB/s, a fraction of what the bus takes. With so many pieces a thread repays its start.
constexpr std::size_t kPiecesPerThread = 8;

/// Only the calling thread sends, since a new thread's first call to the driver is slow.
template <typename Stage, typename Send>
void stage_and_send(std::size_t pieces, const Stage& stage, const Send& send) {
  const auto threads = static_cast<int>(pieces / kPiecesPerThread);
  if (threads < 2) {
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      stage(piece);
      send(piece, piece + 1);
    }
    return;
  }
  std::vector<std::atomic<bool>> is_staged(pieces);
  std::size_t sent = 0;
  const auto work = [&, caller = std::this_thread::get_id()](std::size_t piece) {
    stage(piece);
    is_staged[piece] = true;
    if (std::this_thread::get_id() != caller) return;
    const std::size_t first = sent;
    while (sent < pieces && is_staged[sent]) ++sent;
    send(first, sent);
  };
  parallel_for(pieces, work, smaller(threads, usable_cores()));
  send(sent, pieces);
}

}  // namespace

Region PictureUpload::send(gpu::Stream& stream, const Region& source, int only_input_height) {
  begin(stream.device(), source, only_input_height);
  send_rows(stream, source.rows.source);
  return on_device_;
}

Region PictureUpload::begin(const gpu::Device& device, const Region& source, int only_input_height) {
  input_rows_ = smaller(source.rows.start + source.rows.size, only_input_height) - larger(source.rows.start, 0);
  // Shrunk by an odd whole number, as 1080 rows are to 360, each row of the input is exactly one of the picture's.
  const bool is_one_row = source.rows.source % source.rows.size == 0 && source.rows.source / source.rows.size % 2 == 1;
  const int rows_kept = is_one_row ? 1 : 2;
  std::size_t whole_bytes = 0;
  std::size_t kept_bytes = 0;
  for (int plane = 0; plane < plane_count(source); ++plane) {
    const std::size_t row_bytes = plane_row_bytes(source, plane);
    whole_bytes += plane_rows(source, plane) * row_bytes;
    kept_bytes += input_rows_ * rows_kept * row_bytes;
  }
  const std::size_t bytes = only_input_height != 0 ? smaller(whole_bytes, kept_bytes) : whole_bytes;
  if (pixels_.size() < bytes) {
    pixels_ = {};
    staging_ = {};
    staging_ = gpu::Allocation::pinned(device, bytes);
    pixels_ = gpu::Allocation::on_device(device, bytes);
  }

  source_ = on_device_ = source;
  on_device_.rows_kept = bytes < whole_bytes ? rows_kept : 0;
  rows_sent_ = {};
  const u8* start = reinterpret_cast<const u8*>(pixels_.data());
  for (int plane = 0; plane < plane_count(source); ++plane) {
    on_device_.planes[plane] = {start, plane_row_bytes(source, plane)};
    start = on_device_.planes[plane].row(bytes < whole_bytes ? input_rows_ * rows_kept : plane_rows(source, plane));
  }
  return on_device_;
}

void PictureUpload::send_rows(gpu::Stream& stream, int end) {
  const trace::Span span("upload");
  for (int plane = 0; plane < plane_count(source_); ++plane) {
    send_plane(stream, plane,
               on_device_.rows_kept != 0 ? input_rows_ * on_device_.rows_kept
               : plane == 0              ? end
                                         : (end + 1) / 2);
  }
}

void PictureUpload::send_plane(gpu::Stream& stream, int plane, int end) {
  const int first = rows_sent_[plane];
  if (end <= first) return;
  rows_sent_[plane] = end;
  const Plane& target = on_device_.planes[plane];
  const std::size_t piece_rows = larger<std::size_t>(kPieceBytes / target.pitch, 1);
  const auto first_row = [&](std::size_t piece) {
    return static_cast<int>(smaller<i64>(first + piece * piece_rows, end));
  };
  const auto offset_of = [&](int row) { return target.row(row) - reinterpret_cast<const u8*>(pixels_.data()); };
  const auto stage = [&](std::size_t piece) {
    for (int row = first_row(piece); row < first_row(piece + 1); ++row) {
      std::memcpy(staging_.data() + offset_of(row), source_.planes[plane].row(source_row(plane, row)), target.pitch);
    }
  };
  const auto send_pieces = [&](std::size_t from, std::size_t to) {
    const std::ptrdiff_t offset = offset_of(first_row(from));
    stream.copy(pixels_.data() + offset, staging_.data() + offset, offset_of(first_row(to)) - offset);
  };
  stage_and_send((end - first + piece_rows - 1) / piece_rows, stage, send_pieces);
}

int PictureUpload::source_row(int plane, int row) const {
  const int rows_kept = on_device_.rows_kept;
  if (rows_kept == 0) return row;
  const Blend blend = source_.rows.blend_at(larger(source_.rows.start, 0) + row / rows_kept);
  const int luma_row = row % rows_kept == 0 ? blend.first : blend.second;
  return plane == 0 ? luma_row : source_.chroma_row(luma_row);
}

}  // namespace saccade::ops
