#include "engine/program.hpp"

#include <algorithm>
#include <tuple>

#include "backends/compiled_model.hpp"
#include "backends/item_by_item.hpp"
#include "backends/table.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "core/tensor.hpp"
#include "core/trace.hpp"
#include "engine/cache.hpp"
#include "engine/engine_file.hpp"
#include "engine/profile.hpp"
#include "graph/onnx/batch.hpp"
#include "graph/quantise/forms.hpp"

namespace saccade::engine {
namespace {

using ProgramPointer = std::shared_ptr<const backends::Program>;

struct Loaded {
  ProgramPointer program;
  std::string target;
  int program_batch;  ///< The largest batch that the back end's own program takes.
};

/// Gets one model's program for one device, in the cheapest way there is.
class Loader {
 public:
  Loader(const ModelFile& file, Profile profile, const EngineOptions& options, const backends::Backend& backend,
         int ordinal)
      : file_(file),
        profile_(std::move(profile)),
        options_(options),
        backend_(backend),
        ordinal_(ordinal),
        target_(backend.name) {
    if (backend.target != nullptr) target_ += ": " + backend.target(ordinal);
  }

  [[nodiscard]] Loaded load() const {
    if (const backends::CompiledModel* compiled = file_.compiled()) {
      if (compiled->backend != backend_.name) {
        fail("{} is compiled for {}, and runs on no other device", file_.path().string(), compiled->backend);
      }
      if (profile_.exceeds_fixed_batch) return load_item_by_item();
      return whole(compiled->load(load_request(profile_, ordinal_, options_)));
    }
    if (profile_.exceeds_fixed_batch && (!backend_.widens || was_saved_item_by_item())) return load_item_by_item();
    if (backend_.restore == nullptr) return whole(build());
    if (ProgramPointer stored = restore_stored()) return whole(std::move(stored));
    if (profile_.exceeds_fixed_batch && !graph::has_stackable_outputs(file_.model().lower(profile_.input_shapes))) {
      return load_item_by_item();
    }
    return whole(build_and_store());
  }

 private:
  [[nodiscard]] Loaded whole(ProgramPointer program) const {
    const int batch = program->description().max_batch;
    return {std::move(program), target_, batch};
  }

  [[nodiscard]] Loaded load_item_by_item() const {
    Loaded loaded = Loader(file_, profile_.for_one_item(), options_, backend_, ordinal_).load();
    loaded.program = backends::item_by_item(loaded.program, profile_.batched, profile_.max_batch);
    return loaded;
  }

  [[nodiscard]] bool was_saved_item_by_item() const {
    const EngineFile* engine = file_.engine();
    return engine != nullptr && engine->target == target_ && engine->program_batch < engine->max_batch;
  }

  /// From the engine file or the cache. Null where neither has the program.
  [[nodiscard]] ProgramPointer restore_stored() const {
    if (const EngineFile* engine = file_.engine()) {
      const std::string mismatch = mismatch_with(*engine);
      if (mismatch.empty()) return restore(*engine);
      notify(options_, fmt::format("{} was built {}, so it is rebuilt from the model inside it and kept in the cache",
                                   file_.path().string(), mismatch));
    }
    // The cache may hold a quickly tuned program. The better one then takes its place there.
    if (profile_.tunes_fully) return nullptr;
    const std::string key = cache_key();
    try {
      if (const auto entry = find_in_cache(key)) return restore(*entry);
    } catch (const Error& error) {
      notify(options_, fmt::format("the cached engine is not usable, so it is built again ({})", error.what()));
    }
    return nullptr;
  }

  [[nodiscard]] ProgramPointer build_and_store() const {
    notify(options_, fmt::format("building an engine of {} for {}:{}; later runs take it from the cache",
                                 file_.path().string(), backend_.name, ordinal_));
    ProgramPointer program = build();
    try {
      const std::string bytes = program->serialize();
      store_in_cache(cache_key(), {.target = target_, .program = bytes});
    } catch (const Error& error) {
      notify(options_, fmt::format("the engine is not cached: {}", error.what()));
    }
    return program;
  }

  [[nodiscard]] ProgramPointer build() const {
    const trace::Span span("build engine", target_);
    return backend_.build(build_request(file_, profile_, ordinal_, options_));
  }

  [[nodiscard]] ProgramPointer restore(const EngineFile& engine) const {
    const trace::Span span("restore engine", target_);
    return backend_.restore(engine.program, ordinal_);
  }

  /// Only GPUs keep programs.
  [[nodiscard]] Precision precision() const {
    return profile_.precision == Precision::Default ? Precision::Fp16 : profile_.precision;
  }

  /// Empty where the file's own program serves.
  [[nodiscard]] std::string mismatch_with(const EngineFile& engine) const {
    if (engine.target != target_) return fmt::format("for another device or version ({})", engine.target);
    if (engine.program_precision != precision()) return fmt::format("in {}", precision_name(engine.program_precision));
    if (engine.program_batch < profile_.max_batch) return fmt::format("for batches up to {}", engine.program_batch);
    return {};
  }

  [[nodiscard]] std::string cache_key() const {
    const trace::Span span("hash model");
    const EngineFile* engine = file_.engine();
    std::string key = engine != nullptr ? content_hash(engine->model) : file_.model().fingerprint();
    key += fmt::format(" {} {} {}", target_, precision_name(precision()), profile_.max_batch);
    for (std::size_t i = 0; i < profile_.input_shapes.size(); ++i) {
      key += fmt::format(" {}{}", to_string(profile_.input_shapes[i]), profile_.max_batch > 1 && profile_.batched[i]);
    }
    return content_hash(profile_.exceeds_fixed_batch ? key + " widened" : key);
  }

  const ModelFile& file_;
  Profile profile_;
  const EngineOptions& options_;
  const backends::Backend& backend_;
  int ordinal_;
  std::string target_;
};

/// The back end whose program an engine file holds comes first, since that spares a build.
std::vector<const backends::Backend*> backends_to_try(const ModelFile& file) {
  std::vector<const backends::Backend*> order(backends::all().begin(), backends::all().end());
  if (const EngineFile* engine = file.engine()) {
    std::ranges::stable_partition(order, [&](const backends::Backend* backend) {
      return engine->target.starts_with(fmt::format("{}:", backend->name));
    });
  }
  return order;
}

Loaded load_on_fastest(const ModelFile& file, const Profile& profile, const EngineOptions& options) {
  std::string passed_over;
  for (const backends::Backend* backend : backends_to_try(file)) {
    if (file.compiled() != nullptr && file.compiled()->backend != backend->name) continue;
    const std::vector<backends::DeviceStatus> devices = backend->devices();
    const auto usable = std::ranges::find(devices, true, &backends::DeviceStatus::usable);
    const backends::DeviceStatus& device = usable != devices.end() ? *usable : devices.at(0);
    std::string reason = device.detail;
    if (device.usable) {
      try {
        Loaded loaded = Loader(file, profile, options, *backend, backends::parse_device(device.name).ordinal).load();
        // Weights that fit are of no use without room for a run.
        if (loaded.program->description().arena_bytes > 0) std::ignore = loaded.program->create_execution();
        const std::string precision = in_precisions(file, *loaded.program);
        notify(options, fmt::format("running on {} ({}){}{}", device.name, device.detail, precision, passed_over));
        return loaded;
      } catch (const Error& error) {
        reason = error.what();
      }
    }
    // Most machines lack the vendors' runtimes, which is no news.
    if (device.usable || backend->open == nullptr || file.compiled() != nullptr) {
      passed_over += fmt::format("; not on {}: {}", device.name, reason);
    }
  }
  fail("no device can run {}{}", file.path().string(), passed_over);
}

Loaded load_on_chosen_device(const ModelFile& file, const Profile& profile, const EngineOptions& options) {
  const backends::DeviceName device = backends::parse_device(options.device);
  if (device.backend == "auto") return load_on_fastest(file, profile, options);
  return Loader(file, profile, options, backends::require(device), device.ordinal).load();
}

graph::Port port_of(const TensorInfo& tensor, bool dynamic_batch) {
  graph::Port port{tensor.name, tensor.dtype, tensor.shape};
  if (dynamic_batch) port.shape[0] = -1;
  return port;
}

EngineOptions options_for_vendor(const ModelFile& file, const Profile& profile, EngineOptions options,
                                 const backends::Backend& backend, const std::filesystem::path& path) {
  const backends::VendorFormat& format = *backend.vendor_format;
  if (options.device == "auto") options.device = backend.name;
  if (backends::parse_device(options.device).backend != backend.name) {
    fail("{} names {}: build with --device {}, or name the file .engine", path.string(), format.description,
         backend.name);
  }
  if (profile.exceeds_fixed_batch && !backend.widens) {
    fail("the batch of {} is fixed at 1, so {} of it cannot take {}", file.path().string(), format.description,
         profile.max_batch);
  }
  return options;
}

}  // namespace

ProgramPointer load_program(const ModelFile& file, const EngineOptions& options, backends::Aim aim) {
  const backends::CompiledModel* compiled = file.compiled();
  if (!options.quantisation.empty() && (compiled == nullptr || !compiled->takes_quantisation)) {
    fail("a quantisation is given, which is for a compiled model with integer outputs, and {} is none",
         file.path().string());
  }
  Profile profile = compiled != nullptr && compiled->chooses_shapes ? Profile() : make_profile(file, options);
  profile.aim = aim;
  return load_on_chosen_device(file, profile, options).program;
}

Precision quantised_precision_of(const ModelFile& file) {
  if (file.compiled() != nullptr) return Precision::Default;
  if (file.engine() != nullptr) return file.engine()->quantised;
  return graph::quantise::quantised_precision(file.model()).value_or(Precision::Default);
}

std::string in_precisions(const ModelFile& file, const backends::Program& program) {
  const Precision quantised = quantised_precision_of(file);
  return in_precision(program.description().precision) +
         (is_quantised(quantised) ? fmt::format(", quantised to {}", precision_name(quantised)) : "");
}

const backends::Backend* vendor_of(const std::filesystem::path& path) {
  for (const backends::Backend* backend : backends::all()) {
    if (backend->vendor_format != nullptr && backend->vendor_format->is_named_by(path)) return backend;
  }
  return nullptr;
}

TunedEngine::TunedEngine(const ModelFile& file, const EngineOptions& options, std::filesystem::path path)
    : model_(file.model()), profile_(make_profile(file, options)), path_(std::move(path)) {
  profile_.tunes_fully = true;
  const backends::Backend* vendor = vendor_of(path_);
  Loaded loaded = load_on_chosen_device(
      file, profile_, vendor != nullptr ? options_for_vendor(file, profile_, options, *vendor, path_) : options);
  program_ = std::move(loaded.program);
  target_ = std::move(loaded.target);
  program_batch_ = loaded.program_batch;
}

void TunedEngine::save(const std::map<std::string, std::string>& metadata) const {
  std::string program_bytes = program_->serialize();
  if (const backends::Backend* vendor = vendor_of(path_)) {
    return write_file(path_, vendor->vendor_format->bytes_of(std::move(program_bytes)));
  }
  const backends::Description& built = program_->description();
  const std::string model_bytes = model_.serialize();
  EngineFile engine{.metadata = metadata,
                    .precision = profile_.precision,
                    .max_batch = built.max_batch,
                    .quantised = quantised_precision_of(ModelFile(model_)),
                    .target = target_,
                    .program_precision = built.precision,
                    .program_batch = program_batch_,
                    .weight_bytes = built.weight_bytes,
                    .arena_bytes = built.arena_bytes,
                    .program = program_bytes,
                    .model = model_bytes};
  for (std::size_t i = 0; i < built.inputs.size(); ++i) {
    engine.inputs.push_back(port_of(built.inputs[i], profile_.batched[i] && !profile_.exceeds_fixed_batch));
  }
  for (const TensorInfo& output : built.outputs) {
    engine.outputs.push_back(port_of(output, output.batched && !profile_.exceeds_fixed_batch && output.shape[0] == 1));
  }
  write_engine_file(path_, engine);
}

}  // namespace saccade::engine
