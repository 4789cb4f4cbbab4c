#pragma once

#include <csetjmp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "media/formats.hpp"
#include "media/walk.hpp"
#include "saccade/image.hpp"

namespace saccade::media {

// The two steps of read_image().
std::string read_image_file(const std::filesystem::path& path);
Image decode_within(std::string_view bytes, std::string_view name, std::uint64_t max_pixels);

/// A JPEG's resolution of colour. In full it keeps thin lines and labels crisp. Halved, as video has it anyway, it
/// takes half the time.
enum class Chroma : bool { Full, Halved };

/// write_image(), with that choice.
void write_image_file(const std::filesystem::path& path, const Image& image, bool overwrite, Chroma chroma);

// Errors from the rest give the cause only: the caller knows the file.

/// A picture as it is stored.
struct Decoded {
  Image image;
  Turn turn{};
};

Decoded decode_bmp(std::string_view bytes, std::uint64_t max_pixels);
Decoded decode_heif(std::string_view bytes, std::uint64_t max_pixels);
Decoded decode_jpeg(std::string_view bytes, std::uint64_t max_pixels);
Decoded decode_png(std::string_view bytes, std::uint64_t max_pixels);
Decoded decode_tiff(std::string_view bytes, std::uint64_t max_pixels);
Decoded decode_webp(std::string_view bytes, std::uint64_t max_pixels);
std::string encode_jpeg(const Image& image, Chroma chroma = Chroma::Full);
std::string encode_png(const Image& image);

/// A JPEG of one Huffman scan, in grey or YCbCr, in which decode_jpeg() would find nothing wrong.
struct PlainJpeg {
  int width = 0;  ///< As it is stored.
  int height = 0;
  Turn turn;
};

/// None for any other. It reads every Huffman code, since a GPU's engines need not report damage, but makes no pixels.
std::optional<PlainJpeg> inspect_jpeg(std::string_view bytes);

/// What undoes the rotation and mirroring that EXIF data records.
Turn turn_of_exif(std::string_view exif);
/// The same for the number that EXIF and TIFF have for it.
Turn turn_of_orientation(std::uint32_t code);
Image upright(Decoded decoded);

inline void check_image_size(std::uint32_t width, std::uint32_t height, std::uint64_t max_pixels) {
  constexpr std::uint32_t kMaxSide = 1'000'000;
  if (width == 0 || height == 0) fail("it has no pixels");
  if (std::uint64_t{width} * height > max_pixels || width > kMaxSide || height > kMaxSide) {
    throw PictureTooLarge(fmt::format("it has {}x{} pixels; the limit is {:.3g} megapixels, and {} pixels a side",
                                      width, height, static_cast<double>(max_pixels) / 1e6, kMaxSide));
  }
}

/// Refuses a size past the limits, else reserves the pixels. A decoder adds rows as it gets them, so that a header
/// which promises more than the file holds costs nothing.
inline Image reserve_image(std::uint32_t width, std::uint32_t height, std::uint64_t max_pixels) {
  check_image_size(width, height, max_pixels);
  Image image{static_cast<int>(width), static_cast<int>(height), {}};
  image.pixels.reserve(std::size_t{3} * width * height);
  return image;
}

/// Row `y` of samples that were reserved, and grow to hold it.
template <typename Sample>
Sample* grow_to_row(std::vector<Sample>& samples, std::size_t pitch, std::size_t y) {
  if (samples.size() < (y + 1) * pitch) samples.resize((y + 1) * pitch);
  return samples.data() + y * pitch;
}

/// Runs `steps`, and says whether they ended without a jump to `escape`, which is how libjpeg and libpng report errors.
/// While they are inside such a library, they must hold no object that has a destructor.
template <typename Steps>
[[nodiscard]] bool completes(std::jmp_buf& escape, const Steps& steps) {
  if (setjmp(escape) != 0) return false;  // NOLINT(cert-err52-cpp)
  steps();
  return true;
}

inline void check_pixel_count(const Image& image) {
  if (image.width <= 0 || image.height <= 0 || image.pixels.size() != std::size_t{3} * image.width * image.height) {
    fail("{} bytes are not an RGB picture of {}x{} pixels", image.pixels.size(), image.width, image.height);
  }
}

}  // namespace saccade::media
