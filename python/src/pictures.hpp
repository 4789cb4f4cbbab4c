#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>

#include "call.hpp"
#include "media/picture_reader.hpp"
#include "saccade/video.hpp"

namespace saccade::python {

using Pixels = nb::ndarray<nb::numpy, std::uint8_t>;

/// A saccade.Yuv, or an array of [height, width] or [height, width, channels]. It is copied only if its pixels are not
/// side by side.
ImageView picture_of(Call& call, nb::handle array, bool is_bgr);

/// When an array is copied, so that its caller may change it. With `InBatch`, the batch that runs a host array does it.
/// With `DigestInBatch` that takes only the digest of a dense one, which tells later whether it has changed.
enum class Copy : std::uint8_t { Never, Now, InBatch, DigestInBatch };

/// Its inode, its size and when it was last written.
using FileVersion = std::array<std::int64_t, 3>;

/// What a task looks at and a drawing starts from: pixels on any device, or a picture's file, which stays encoded. Its
/// constructors and its end need the GIL.
class Picture {
 public:
  /// What picture_of() takes. Until it is copied it stays in the caller's memory, which it keeps.
  Picture(nb::handle array, bool is_bgr, Copy copy);
  /// `gpu` is where the pixels are, if they are in CUDA memory.
  Picture(const VideoFrame& frame, int gpu);
  Picture(std::string bytes, std::string name) : name_(std::move(name)), encoded_(std::move(bytes)) {}
  /// With `Copy::Never` each call of pixels() reads it, and otherwise only the first.
  Picture(const std::filesystem::path& file, Copy copy)
      : name_(file.string()), file_(file), keeps_file_(copy != Copy::Never) {}

  [[nodiscard]] bool is_encoded() const { return frame_.view.data == nullptr; }
  /// Empty for an encoded picture.
  [[nodiscard]] const media::DecodedFrame& frame() const { return frame_; }
  [[nodiscard]] media::DecodedFrame pixels(const media::PictureReader& reader = media::PictureReader());
  /// The memory that it keeps, or will keep once it is read.
  [[nodiscard]] std::size_t bytes() const;
  /// The absolute path and the version of the file that it was read from, if any.
  [[nodiscard]] nb::object origin() const;
  /// Whether its pixels are still the caller's, who may change them.
  [[nodiscard]] bool has_only_digest() const { return host_copy_.empty() && !digest_.empty(); }
  /// Of pixels that were copied or digested on the host, and otherwise empty.
  [[nodiscard]] std::string digest() const;

  [[nodiscard]] bool owes_copy() const { return owed_ != Copy::Never; }
  /// With its digest, which would cost as much again under the GIL.
  void make_owed_copy();
  /// If it has been copied. It needs the GIL.
  void let_go_of_original();

 private:
  void copy_on_host();
  void copy_on_gpu(Call& call);

  media::DecodedFrame frame_;
  std::vector<DlpackArray> arrays_;
  Copy owed_ = Copy::Never;
  std::string_view host_copy_;
  std::string digest_;
  std::string name_;
  std::optional<std::filesystem::path> file_;
  bool keeps_file_ = false;
  std::optional<FileVersion> version_;  ///< Once the file has been read and kept.
  std::string encoded_;
};

}  // namespace saccade::python
