#include <array>
#include <fstream>
#include <new>

#include "core/files.hpp"
#include "core/outputs.hpp"
#include "media/codecs.hpp"
#include "media/formats.hpp"
#include "saccade/media.hpp"

namespace saccade {
namespace {

template <typename Work>
auto naming_file(std::string_view verb, std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const media::PictureTooLarge& error) {
    throw media::PictureTooLarge(fmt::format("cannot {} {}: {}", verb, name, error.what()));
  } catch (const Error& error) {
    fail("cannot {} {}: {}", verb, name, error.what());
  } catch (const std::bad_alloc&) {
    fail("cannot {} {}: out of memory", verb, name);
  }
}

auto decoder_of(media::ImageFormat format) {
  // In the order of ImageFormat.
  constexpr std::array kDecoders{media::decode_jpeg, media::decode_png,  media::decode_webp,
                                 media::decode_bmp,  media::decode_tiff, media::decode_heif};
  return kDecoders.at(static_cast<std::size_t>(format));
}

/// Looks at the first bytes only, so that a long video is not read to the end first.
void refuse_other_formats(const std::filesystem::path& path) {
  std::error_code left_to_read_file;
  if (!std::filesystem::is_regular_file(path, left_to_read_file)) return;
  std::string head(media::kSignatureBytes, '\0');
  if (std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head))) media::format_of_content(head);
}

}  // namespace

std::string media::read_image_file(const std::filesystem::path& path) {
  naming_file("read", path.native(), [&] { refuse_other_formats(path); });
  std::string bytes = read_file(path, kMaxImageFileBytes);
  naming_file("read", path.native(), [&] { format_of_content(bytes); });
  return bytes;
}

Image media::decode_within(std::string_view bytes, std::string_view name, std::uint64_t max_pixels) {
  return naming_file("read", name, [&] { return upright(decoder_of(format_of_content(bytes))(bytes, max_pixels)); });
}

Image decode_image(std::string_view bytes, std::string_view name) {
  return media::decode_within(bytes, name, media::kMaxImagePixels);
}

Image read_image(const std::filesystem::path& path) {
  return decode_image(media::read_image_file(path), path.native());
}

void write_image(const std::filesystem::path& path, const Image& image, bool overwrite) {
  media::write_image_file(path, image, overwrite, media::Chroma::Full);
}

void media::write_image_file(const std::filesystem::path& path, const Image& image, bool overwrite, Chroma chroma) {
  const std::string bytes = naming_file("write", path.native(), [&] {
    if (!has_image_extension(path)) fail("the name must end in .jpg or .png");
    check_pixel_count(image);
    return format_of_name(path) == ImageFormat::Jpeg ? encode_jpeg(image, chroma) : encode_png(image);
  });
  claim_output(path, overwrite);
  // Waiting for the disk costs more than all the rest, and is worth it only where a power cut could lose an older file.
  std::error_code ignored;
  write_file(path, bytes, std::filesystem::exists(path, ignored) ? Durable::Yes : Durable::No);
}

}  // namespace saccade
