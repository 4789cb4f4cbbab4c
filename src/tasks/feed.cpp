#include "tasks/feed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace saccade::tasks {
namespace {

/// Bounds the work for a panorama or a huge photograph, which is shrunk to fit.
constexpr double kLongestFollowingSide = 2048;

Normalisation normalisation_of(const Card& card) {
  Normalisation result{.mean = card.mean.value_or(PerChannel{}),
                       .deviation = card.deviation.value_or(PerChannel{1, 1, 1})};
  const bool in_grey_levels = std::max(std::ranges::max(result.mean), std::ranges::max(result.deviation)) > 1;
  result.scale.fill(in_grey_levels ? 1 : 1.0 / 255);
  result.scale = card.scale.value_or(result.scale);
  return result;
}

std::string describe_numbers(const PerChannel& values) {
  if (values[0] == values[1] && values[1] == values[2]) return fmt::format("{:.4g}", values[0]);
  return fmt::format("{:.4g}", fmt::join(values, ","));
}

}  // namespace

Feed::Feed(const Inputs& inputs, const Card& card, const Family& family, const std::string& model)
    : size_(card.size.value_or(family.size)),
      size_multiple_(card.size_multiple.value_or(family.size_multiple)),
      fit_(card.fit.value_or(family.fit)),
      crop_fraction_(card.crop_fraction.value_or(0.875)),
      normalisation_(family.normalisation),
      format_{.channels = inputs.channels(),
              .channels_last = inputs.channels_last(),
              .pad_value = card.pad_value.value_or(family.pad_value)} {
  const bool meant_to_follow = size_.width == 0 || size_.height == 0 || (!card.fit && family.size.width == 0);
  if (inputs.fixed_size().width != 0) size_.width = inputs.fixed_size().width;
  if (inputs.fixed_size().height != 0) size_.height = inputs.fixed_size().height;
  trims_padding_ = (card.size ? card.size_is_from_training : family.trims_padding) && fit_ == ops::Fit::Letterbox &&
                   inputs.fixed_size() == ops::Size{} && !meant_to_follow;
  if (card.antialias.value_or(family.antialias)) format_.sampling = ops::Sampling::Antialiased;
  // Stretching was meant to take up rounding, not to change the aspect.
  const bool chosen_stretch = card.fit && !card.size;
  if (meant_to_follow && !chosen_stretch && size_.width != 0 && size_.height != 0 && fit_ == ops::Fit::Stretch) {
    fit_ = ops::Fit::TopLeft;
  }
  settle_colour(inputs, card, family, model);
  settle_normalisation(inputs, card, family, model);

  const bool knows_order = card.bgr || inputs.channels() == 1 || inputs.colour() != ColourSpace::Unknown;
  if (format_.is_yuv) {
    if (!card.yuv_coding) assumed_ = fmt::format("pixels as {} (--yuv-coding)", describe_pixels());
  } else if (!knows_order || !inputs.knows_pixel_scale(card)) {
    assumed_ = fmt::format("pixels as {} (--channel-order, --scale, --mean, --std)", describe_pixels());
  }
}

void Feed::settle_colour(const Inputs& inputs, const Card& card, const Family& family, const std::string& model) {
  if (inputs.yuv() != Yuv::None) {
    const YuvCoding coding = card.yuv_coding.value_or(YuvCoding::Bt601);
    format_.is_yuv = true;
    format_.is_swapped = inputs.yuv() == Yuv::Nv21;
    format_.coding = static_cast<ops::u8>(coding);
    format_.to_yuv = ops::rgb_to_yuv(coding);
    return;
  }
  const bool recorded = inputs.colour() == ColourSpace::Rgb || inputs.colour() == ColourSpace::Bgr;
  const bool recorded_bgr = inputs.colour() == ColourSpace::Bgr;
  format_.is_swapped = card.bgr.value_or(recorded ? recorded_bgr : family.bgr);
  // Pulsar2 records the order that it is told, and never exchanges channels. Its own recipes label RGB networks BGR.
  if (!recorded || card.bgr.value_or(family.bgr) == recorded_bgr) return;
  const auto [says, other] = recorded_bgr ? std::pair("BGR", "RGB") : std::pair("RGB", "BGR");
  note_ = card.bgr
              ? fmt::format("{} is labelled {}, but gets {} as its card or --channel-order says", model, says, other)
              : fmt::format(
                    "{0} gets {1}, as it is labelled. But a {2} network usually takes {3}, and compiling does not "
                    "change that: --channel-order says which it was trained on",
                    model, says, family.name, other);
}

void Feed::settle_normalisation(const Inputs& inputs, const Card& card, const Family& family,
                                const std::string& model) {
  const bool takes_bytes = inputs.dtype() == DType::UInt8;
  if (inputs.channels() == 1) normalisation_ = {family.normalisation.scale};
  if (takes_bytes) normalisation_ = {};
  if (card.says_normalisation()) normalisation_ = normalisation_of(card);
  // The card of an .axmodel is often that of the ONNX file, and then tells what the compiler has put inside.
  if (card.normalises_inside.value_or(inputs.is_axmodel() && takes_bytes)) normalisation_ = {};
  if (takes_bytes && normalisation_ != Normalisation{}) {
    fail("{} takes uint8 pixels, which cannot be {}: give --scale 1, and no --mean or --std; or --normalisation inside",
         model, describe_pixels());
  }
  if (inputs.is_axmodel() && !card.normalises_inside && normalisation_ != Normalisation{}) {
    fail(
        "cannot tell whether {} takes {}, or was compiled to take 0..255 and normalise them itself. Say which with "
        "--normalisation outside or inside, or with \"normalisation\" in its card",
        model, describe_pixels());
  }
  for (std::size_t channel = 0; channel < normalisation_.scale.size(); ++channel) {
    if (normalisation_.mean[channel] > 255 * normalisation_.scale[channel] + 1e-6) {
      fail(
          "for {} the mean {} lies above all scaled pixels, which run from 0 to {:.4g}: for a mean in grey levels give "
          "--scale 1",
          model, describe_numbers(normalisation_.mean), 255 * normalisation_.scale[channel]);
    }
    format_.gain[channel] = static_cast<float>(normalisation_.scale[channel] / normalisation_.deviation[channel]);
    format_.bias[channel] = static_cast<float>(-normalisation_.mean[channel] / normalisation_.deviation[channel]);
  }
}

int Feed::rounded_side(double side) const {
  const double longest =
      std::min<double>(std::max(kLongestFollowingSide, 4.0 * std::max(size_.width, size_.height)), kLongestInputSide);
  const double steps = std::min(side, longest) / size_multiple_;
  const double whole = fit_ == ops::Fit::Stretch ? std::nearbyint(steps) : std::ceil(steps - 1e-9);
  return std::max(static_cast<int>(whole), 1) * size_multiple_;
}

/// The input that the picture would have if it were the only one.
ops::Size Feed::own_size(ops::Size picture) const {
  double ratio = std::min(1.0, kLongestFollowingSide / std::max(picture.width, picture.height));
  if (size_.width != 0) ratio = 1.0 * size_.width / picture.width;
  if (size_.height != 0) ratio = 1.0 * size_.height / picture.height;
  if (trims_padding_) ratio = std::min(ratio, 1.0 * size_.width / picture.width);
  const auto following = [&](int side) { return rounded_side(side * ratio); };
  if (trims_padding_) return {following(picture.width), following(picture.height)};
  return {size_.width != 0 ? size_.width : following(picture.width),
          size_.height != 0 ? size_.height : following(picture.height)};
}

void Feed::use_canvases(ops::Size exact) {
  exact_size_ = exact;
  // A stretched picture has no other padding. The level that becomes 0 is what convolutions see beyond an edge anyway.
  if (fit_ == ops::Fit::Stretch)
    format_.pad_value = std::clamp<int>(std::lround(-format_.bias[0] / format_.gain[0]), 0, 255);
}

/// The first side of a canvas, beside one of `across`, that holds `side`.
int Feed::canvas_side(int side, int across) const {
  // The first holds nearly all photographs, and each later one is half as long again.
  for (const double aspect : {16.0 / 9, 8.0 / 3, 4.0}) {
    if (const int rung = rounded_side(across * aspect); rung >= side) return rung;
  }
  return rounded_side(kLongestInputSide);
}

ops::Size Feed::input_size(ops::Size picture) const {
  const ops::Size own = own_size(picture);
  if (!exact_size_ || own == exact_size_) return own;
  return size_.height != 0 ? ops::Size{canvas_side(own.width, own.height), own.height}
                           : ops::Size{own.width, canvas_side(own.height, own.width)};
}

ops::Placement Feed::place(ops::Size picture, ops::Size input) const {
  return ops::place(picture, exact_size_ ? own_size(picture) : input, fit_, crop_fraction_);
}

ops::InputFormat Feed::format(ops::Size input) const {
  ops::InputFormat format = format_;
  format.width = input.width;
  format.height = input.height;
  return format;
}

std::string Feed::describe_pixels() const {
  const auto& [scale, mean, deviation] = normalisation_;
  const std::string_view order = format_.is_swapped ? "BGR" : "RGB";
  std::string text = fmt::format("{} 0..{}", format_.channels == 1 ? "grey" : order,
                                 describe_numbers({255 * scale[0], 255 * scale[1], 255 * scale[2]}));
  if (format_.is_yuv) {
    constexpr std::array kCodings{"BT.601 of limited range", "BT.601 of full range", "BT.709 of limited range",
                                  "BT.709 of full range"};
    text = fmt::format("{} in {}", format_.is_swapped ? "NV21" : "NV12", kCodings[format_.coding]);
    if (scale != Normalisation{}.scale) text += " times " + describe_numbers(scale);
  }
  if (mean != Normalisation{}.mean) text += " less " + describe_numbers(mean);
  if (deviation != Normalisation{}.deviation) text += " over " + describe_numbers(deviation);
  return text;
}

}  // namespace saccade::tasks
