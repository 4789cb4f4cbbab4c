#include "tasks/compile/pulsar2_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/axera/compiler/pulsar2.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "engine/profile.hpp"
#include "graph/extract.hpp"
#include "tasks/compile/card_feed.hpp"
#include "tasks/compile/head_cut.hpp"
#include "tasks/signature.hpp"

namespace saccade::tasks {
namespace {

namespace axera = backends::axera;
namespace fs = std::filesystem;

Card card_for_pulsar2(const engine::ModelFile& file, const EngineOptions& options) {
  const std::string name = file.path().string();
  if (const int opset = file.model().opset(); opset < axera::kOldestPulsar2Opset) {
    fail("{} is of opset {}, and Pulsar2 needs {} or later: export it again", name, opset, axera::kOldestPulsar2Opset);
  }
  const std::vector<graph::Port>& ports = file.inputs();
  if (ports.size() != 1 || ports[0].dtype != DType::Float32 || (ports[0].has_shape && ports[0].shape.size() != 4)) {
    fail("{} needs a Pulsar2 configuration of your own: Saccade writes it for one float32 input of rank 4", name);
  }
  const std::optional<CardFeed> feed = CardFeed::of(file, {.device = "cpu", .on_notice = options.on_notice});
  if (!feed || !feed->knows_pixels()) {
    fail(
        "no task can tell how to feed {}: write a card, {}, with its \"family\", or its \"scale\" and "
        "\"channel_order\"",
        name, card_paths(file.path())[0].string());
  }
  return feed->card();
}

/// Without the digits that a float gains as a double, which would clutter the files.
double to_float_digits(double number) { return std::stod(fmt::format("{:.8g}", number)); }

}  // namespace

Pulsar2Folder::Pulsar2Folder(const engine::ModelFile& file, const EngineOptions& options, axera::NpuTarget target)
    : file_(file),
      options_(options),
      name_(file.path().string()),
      card_(card_for_pulsar2(file, options)),
      family_(family_of(card_)),
      inputs_(file, card_),
      size_(input_size()),
      feed_(inputs_.fixed_at(size_), card_, family_, name_),
      job_{.target = std::move(target),
           .input = file.inputs()[0].name,
           .full_range = card_.yuv_coding == YuvCoding::Bt601Full,
           .max_batch = options.max_batch,
           .had_dynamic_sizes = inputs_.fixed_size() != size_ || file.inputs()[0].shape[0] != 1},
      card_json_(nlohmann::json::parse(whole_card(file.path(), file.metadata()))) {
  describe_input();
  if (job_.target.yuv != ColourSpace::Unknown) check_yuv();
  if (!feed_.assumed().empty()) engine::notify(options_, "with no card to say otherwise, assuming " + feed_.assumed());
  card_json_["size"] = fmt::format("{}x{}", size_.width, size_.height);
  card_json_["fit"] = models::fit_name(feed_.fit());
  if (card_.family) card_json_["family"] = *card_.family;
  if (inputs_.channels() == 3) card_json_["channel_order"] = engine::colour_name(job_.colour);
}

void Pulsar2Folder::write(const fs::path& folder, int count, const std::function<Image(int)>& picture_number) {
  const Tensor sample = tensor_of(picture_number(0));
  const Network network = load_on_cpu(file_, sample);
  const std::vector<graph::Port> outputs =
      choose_outputs(network, axera::ScratchFolder(folder).path() / axera::kPulsar2Model);
  axera::write_calibration_archive(folder, count, [&](int number) { return tensor_of(picture_number(number)); });
  write_file(folder / axera::kPulsar2Model, graph::extract(file_.model(), std::span(&sample.shape, 1), outputs));
  write_file(folder / kCard, card_json_.dump(2) + '\n');
  job_.pictures = count;
  write_file(folder / axera::kPulsar2Config, axera::pulsar2_config(job_));
}

std::string Pulsar2Folder::compiled_card() const {
  const bool takes_yuv = job_.target.yuv != ColourSpace::Unknown;
  nlohmann::json card = card_json_;
  card["normalisation"] = "inside";
  card["yuv"] = takes_yuv ? engine::colour_name(job_.target.yuv) : models::yuv_name(Yuv::None);
  if (takes_yuv) card["yuv_coding"] = job_.full_range ? "bt601-full" : "bt601";
  return card.dump(2) + '\n';
}

void Pulsar2Folder::describe_input() {
  const ops::InputFormat format = feed_.format(size_);
  job_.colour = format.channels == 1 ? ColourSpace::Grey : format.is_swapped ? ColourSpace::Bgr : ColourSpace::Rgb;
  job_.layout = format.channels_last ? TensorLayout::Nhwc : TensorLayout::Nchw;
  const Normalisation normalisation = feed_.normalisation();
  for (int channel = 0; channel < format.channels; ++channel) {
    job_.mean.push_back(to_float_digits(normalisation.mean[channel] / normalisation.scale[channel]));
    job_.deviation.push_back(to_float_digits(normalisation.deviation[channel] / normalisation.scale[channel]));
  }
}

ops::Size Pulsar2Folder::input_size() const {
  EngineOptions options = options_;
  options.max_batch = 0;
  if (lacks_sizes(file_, options)) CardFeed(file_, card_).settle_sizes(options);
  const Shape shape = engine::make_profile(file_, options).input_shapes[0];
  if (shape.size() != 4 || shape != inputs_.shapes(inputs_.size_in(shape)).begin()->second || shape[0] != 1) {
    fail("{} must take one picture, not {}; --max-batch compiles it for more", name_, to_string(shape));
  }
  if (std::ranges::max(shape) > kLongestInputSide) {
    fail("an input may have sides up to {}, not {}", kLongestInputSide, to_string(shape));
  }
  return inputs_.size_in(shape);
}

void Pulsar2Folder::check_yuv() const {
  if (inputs_.channels() != 3 || size_.width % 2 != 0 || size_.height % 2 != 0) {
    fail("--yuv needs a model for colour pictures with even sides, and {} takes {}x{} {}", name_, size_.width,
         size_.height, feed_.describe_pixels());
  }
  if (card_.yuv_coding == YuvCoding::Bt709 || card_.yuv_coding == YuvCoding::Bt709Full) {
    fail("the card of {} asks for BT.709, but the \"yuv_coding\" can only be compiled as bt601 or bt601-full", name_);
  }
}

Tensor Pulsar2Folder::tensor_of(const Image& picture) const {
  Tensor tensor = inputs_.tensors(size_)[0];
  const ops::Region frame = ops::region_of(picture.view(), feed_.place({picture.width, picture.height}, size_));
  ops::CpuPreprocess(feed_.format(size_), tensor.dtype).run(frame, tensor.bytes.data());
  return tensor;
}

/// In 8 bits, an output that holds both pixels and scores keeps nothing of the scores.
std::vector<graph::Port> Pulsar2Folder::choose_outputs(const Network& network, const fs::path& scratch) {
  if (!card_.family) return output_ports(network);
  const Reading reading = read_outputs(family_, signature_of(network, inputs_, card_, size_, name_), name_);
  if (reading.is_cut || reading.heads.empty() || family_.task == Task::Classify) return output_ports(network);
  const std::optional<HeadCut> cut = find_head_cut({file_, card_, family_, inputs_, network}, reading, scratch);
  if (!cut) {
    const ops::Head& head = reading.heads[0];
    const bool in_pixels = head.box_coding == ops::BoxCoding::Centre || head.box_coding == ops::BoxCoding::Corners;
    if (in_pixels && head.boxes.output == head.classes.output) {
      engine::notify(
          options_,
          fmt::format(
              "{} cannot be cut at its head convolutions, and has pixels and scores in one output, which 8 bits cannot "
              "hold: give its last layers 16 bits, with \"layer_configs\" in {}",
              name_, axera::kPulsar2Config));
    }
    return output_ports(network);
  }
  for (const graph::Port& port : cut->outputs) job_.grids.push_back(port.name);
  card_json_["outputs"] = job_.grids;
  if (!cut->anchors.empty()) card_json_["anchors"] = nlohmann::json::array();
  for (const float side : cut->anchors) card_json_["anchors"].push_back(std::round(side * 100.0) / 100);
  engine::notify(options_,
                 fmt::format("cutting the model at its {} head convolutions; Saccade decodes them", job_.grids.size()));
  return cut->outputs;
}

}  // namespace saccade::tasks
