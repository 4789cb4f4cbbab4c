#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <vector>

// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
// (Keep this order.)
#include <jerror.h>

#include "core/outputs.hpp"
#include "media/codecs.hpp"
#include "media/pictures/jpeg_scan.hpp"

namespace saccade::media {
namespace {

// Each scan of a progressive file is a pass over the whole picture, however few bytes it has. Encoders write about ten.
constexpr int kMaxScans = 100;
constexpr int kJpegQuality = 92;

struct JpegErrors : jpeg_error_mgr {
  JpegErrors() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = stop;
    emit_message = warn;
  }

  [[noreturn]] static void stop(j_common_ptr codec) {
    auto& errors = *static_cast<JpegErrors*>(codec->err);
    errors.format_message(codec, errors.message.data());
    std::longjmp(errors.escape, 1);  // NOLINT(cert-err52-cpp)
  }

  /// libjpeg would go on past lost data and make up grey. Its other warnings are about quirks that cost no pixel.
  static void warn(j_common_ptr codec, int level) {
    if (level < 0) static_cast<JpegErrors*>(codec->err)->has_warned = true;
    switch (codec->err->msg_code) {
      case JWRN_JPEG_EOF:
        static_cast<JpegErrors*>(codec->err)->ran_out = true;
        break;
      case JWRN_EXTRANEOUS_DATA:
        static_cast<JpegErrors*>(codec->err)->note_leftover(*reinterpret_cast<j_decompress_ptr>(codec));
        break;
      case JWRN_HIT_MARKER:
      case JWRN_HUFF_BAD_CODE:
      case JWRN_MUST_RESYNC:
        stop(codec);
      default:
        break;
    }
  }

  /// Where in `scans` libjpeg is. Past the end of the file, it reads from a marker of its own.
  [[nodiscard]] std::size_t position(const jpeg_decompress_struct& codec) const {
    return ran_out ? scans.size() : scans.size() - std::min(codec.src->bytes_in_buffer, scans.size());
  }

  /// Bytes between the last block and the next marker. A few are a quirk of many cameras, and so is padding. More show
  /// that damage made the blocks end too soon.
  void note_leftover(const jpeg_decompress_struct& codec) {
    constexpr std::size_t kMostStrayBytes = 64;
    const std::size_t end = position(codec);
    const std::size_t start = end - std::min<std::size_t>(msg_parm.i[0], end);
    if (end - start <= kMostStrayBytes) return;
    const std::string_view rest = scans.substr(start + kMostStrayBytes, end - start - kMostStrayBytes);
    if (rest.find_first_not_of(rest[0]) != std::string_view::npos) {
      has_leftover = true;
    } else if (msg_parm.i[1] == JPEG_EOI) {
      padding_at = start;
    }
  }

  std::string_view scans;  ///< The file from its first scan's data on, once the header is read.
  bool has_leftover = false;
  std::size_t padding_at = std::string_view::npos;
  std::jmp_buf escape{};
  std::array<char, JMSG_LENGTH_MAX> message{};
  bool ran_out = false;
  bool has_warned = false;
};

void limit_scans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxScans) JpegErrors::stop(codec);
}

std::string_view exif_of_jpeg(const jpeg_decompress_struct& codec) {
  constexpr std::string_view kHeader("Exif\0\0", 6);
  for (const jpeg_marker_struct* marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view bytes(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (bytes.starts_with(kHeader)) return bytes;
  }
  return {};
}

/// Returns the rest of the file.
std::string_view read_jpeg_header(jpeg_decompress_struct& codec, std::string_view bytes) {
  jpeg_create_decompress(&codec);
  jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&codec, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&codec, TRUE);
  return bytes.substr(bytes.size() - std::min(codec.src->bytes_in_buffer, bytes.size()));
}

/// JPEG files hold inks inverted, as Photoshop does: 255 is none.
void inks_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb) {
  for (std::size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (std::size_t ink = 0; ink < 3; ++ink) {
      *rgb++ = static_cast<std::uint8_t>((inks[pixel + ink] * inks[pixel + 3] + 127) / 255);
    }
  }
}

/// Collects the compressed bytes a chunk at a time.
struct JpegSink : jpeg_destination_mgr {
  JpegSink() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr codec) { static_cast<JpegSink*>(codec->dest)->extend(); };
    empty_output_buffer = [](j_compress_ptr codec) -> boolean {
      static_cast<JpegSink*>(codec->dest)->extend();
      return TRUE;
    };
    term_destination = [](j_compress_ptr codec) {
      auto& sink = *static_cast<JpegSink*>(codec->dest);
      sink.bytes.resize(sink.bytes.size() - sink.free_in_buffer);
    };
  }

  void extend() {
    free_in_buffer = std::size_t{1} << 16;
    bytes.resize(bytes.size() + free_in_buffer);
    next_output_byte = reinterpret_cast<JOCTET*>(bytes.data() + bytes.size() - free_in_buffer);
  }

  std::string bytes;
};

}  // namespace

Decoded decode_jpeg(std::string_view bytes, std::uint64_t max_pixels) {
  JpegErrors errors;
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&codec, jpeg_destroy_decompress);
  Decoded decoded;
  std::vector<std::uint8_t> inks;
  bool needs_end_marker = false;

  const bool whole = completes(errors.escape, [&] {
    errors.scans = read_jpeg_header(codec, bytes);
    errors.has_warned = false;
    codec.progress = &progress;
    decoded.turn = turn_of_exif(exif_of_jpeg(codec));
    decoded.image = reserve_image(codec.image_width, codec.image_height, max_pixels);
    // Some cameras leave out the end marker. Only with one Huffman scan can we tell that nothing else is lost.
    needs_end_marker = jpeg_has_multiple_scans(&codec) != 0 || codec.arith_code != 0;
    if (codec.num_components == 4) inks.resize(std::size_t{4} * codec.image_width);
    codec.out_color_space = inks.empty() ? JCS_RGB : JCS_CMYK;
    jpeg_start_decompress(&codec);
    while (codec.output_scanline < codec.output_height) {
      std::uint8_t* row = grow_to_row(decoded.image.pixels, std::size_t{3} * codec.output_width, codec.output_scanline);
      std::uint8_t* target = inks.empty() ? row : inks.data();
      jpeg_read_scanlines(&codec, &target, 1);
      inks_to_rgb(inks, row);
    }
  });
  if (errors.ran_out && (!whole || needs_end_marker)) fail("the JPEG is truncated");
  if (codec.input_scan_number > kMaxScans) fail("the JPEG has more than {} scans, which is the limit", kMaxScans);
  if (!whole) fail("the JPEG is damaged or of a kind that cannot be decoded ({})", errors.message.data());

  // Zeros are valid codes, so libjpeg decodes them without a word. Where they could be meant, it takes a second sign.
  const bool may_have_zeros = needs_end_marker || codes_flat_as_zeros(codec);
  const bool has_zeros = has_hole(errors.scans.substr(0, std::min(errors.position(codec), errors.padding_at)));
  const bool is_suspect =
      !may_have_zeros || (errors.has_warned && !errors.ran_out && errors.padding_at == std::string_view::npos);
  if (has_zeros && is_suspect) fail("the JPEG is damaged (a part of its data is zeroed)");
  // Whatever else is wrong beyond the last block costs no pixel.
  static_cast<void>(completes(errors.escape, [&] { jpeg_finish_decompress(&codec); }));
  if (errors.has_leftover) fail("the JPEG is damaged (its data goes on after its last pixel)");
  return decoded;
}

std::optional<PlainJpeg> inspect_jpeg(std::string_view bytes) {
  JpegErrors errors;
  jpeg_decompress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&codec, jpeg_destroy_decompress);
  std::optional<PlainJpeg> jpeg;

  const bool whole = completes(errors.escape, [&] {
    const std::string_view scan = read_jpeg_header(codec, bytes);
    if (jpeg_has_multiple_scans(&codec) != 0 || codec.arith_code != 0 ||
        (codec.jpeg_color_space != JCS_YCbCr && codec.jpeg_color_space != JCS_GRAYSCALE) ||
        std::uint64_t{codec.image_width} * codec.image_height > kMaxImagePixels || codec.Ss != 0 ||
        codec.Se != DCTSIZE2 - 1 || codec.Ah != 0 || codec.Al != 0 || !is_whole_scan(codec, scan)) {
      return;
    }
    jpeg = {static_cast<int>(codec.image_width), static_cast<int>(codec.image_height),
            turn_of_exif(exif_of_jpeg(codec))};
  });
  return whole && !errors.has_warned ? jpeg : std::nullopt;
}

std::string encode_jpeg(const Image& image, Chroma chroma) {
  JpegErrors errors;
  JpegSink sink;
  jpeg_compress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner(&codec, jpeg_destroy_compress);

  const bool whole = completes(errors.escape, [&] {
    jpeg_create_compress(&codec);
    codec.dest = &sink;
    codec.image_width = image.width;
    codec.image_height = image.height;
    codec.input_components = 3;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, kJpegQuality, TRUE);
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = chroma == Chroma::Full ? 1 : 2;
    jpeg_start_compress(&codec, TRUE);
    // Not a comment, which editors keep.
    jpeg_write_marker(&codec, JPEG_APP0 + 15, reinterpret_cast<const JOCTET*>(kWriterMark.data()), kWriterMark.size());
    while (codec.next_scanline < codec.image_height) {
      auto* row = const_cast<std::uint8_t*>(&image.pixels[std::size_t{3} * image.width * codec.next_scanline]);
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  if (!whole) fail("{}", errors.message.data());
  return std::move(sink.bytes);
}

}  // namespace saccade::media
