#include "engine/engine_file.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "core/json.hpp"
#include "engine/profile.hpp"

namespace saccade::engine {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kEngineMagic = "\x89SACCADE";
constexpr std::uint64_t kEngineFormat = 1;
constexpr std::uintmax_t kEngineBytesLimit = std::uintmax_t{16} << 30;

constexpr std::array<std::string_view, 3> kSectionNames{"description", "program", "model"};
using Sections = std::array<std::string_view, kSectionNames.size()>;

struct Preamble {
  struct Section {
    std::uint64_t size;
    std::array<char, 32> checksum;
  };
  std::array<char, 8> magic;
  std::uint64_t format;
  std::array<Section, kSectionNames.size()> sections;
};
static_assert(sizeof(Preamble) == 136);

Json ports_json(const std::vector<graph::Port>& ports) {
  Json list = Json::array();
  for (const graph::Port& port : ports) {
    list.push_back({{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", port.shape}});
  }
  return list;
}

DType dtype_named(const std::string& name) {
  for (int i = 0; i <= static_cast<int>(DType::Bool); ++i) {
    if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  fail("it names the unknown type '{}'", name);
}

std::vector<graph::Port> ports_from(const Json& list) {
  std::vector<graph::Port> ports;
  for (const Json& port : list) {
    ports.push_back({port.at("name"), dtype_named(port.at("dtype")), port.at("shape").get<Shape>()});
  }
  return ports;
}

Precision precision_from(const std::string& name) {
  if (const auto precision = precision_named(name)) return *precision;
  fail("it names the unknown precision '{}'", name);
}

Sections checked_sections(std::string_view bytes) {
  Preamble preamble{};
  if (bytes.size() < sizeof preamble) fail("it is truncated: it ends after {} bytes", bytes.size());
  if (!bytes.starts_with(kEngineMagic)) fail("it has been altered: its first bytes are wrong");
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  if (preamble.format != kEngineFormat) {
    fail("it has format {} and this version reads {}, so it is altered or from a later version", preamble.format,
         kEngineFormat);
  }
  std::uint64_t size = sizeof preamble;
  for (const Preamble::Section& section : preamble.sections) {
    if (section.size > kEngineBytesLimit) fail("it has been altered: it gives a section {} bytes", section.size);
    size += section.size;
  }
  if (bytes.size() < size) fail("it is truncated: it has {} of its {} bytes", bytes.size(), size);
  if (bytes.size() > size) fail("it has been altered: it has {} bytes in place of {}", bytes.size(), size);

  Sections sections;
  bytes.remove_prefix(sizeof preamble);
  for (std::size_t i = 0; i < sections.size(); ++i) {
    sections[i] = bytes.substr(0, preamble.sections[i].size);
    bytes.remove_prefix(sections[i].size());
    if (!std::ranges::equal(content_hash(sections[i]), preamble.sections[i].checksum)) {
      fail("it has been altered: the checksum of its {} is wrong", kSectionNames[i]);
    }
  }
  return sections;
}

}  // namespace

bool is_engine_file(const std::filesystem::path& path) {
  const std::string start = read_start(path, kEngineMagic.size());
  int wrong = 0;
  for (std::size_t i = 0; i < start.size(); ++i) wrong += start[i] != kEngineMagic[i] ? 1 : 0;
  return !start.empty() && wrong <= (start.size() == kEngineMagic.size() ? 1 : 0);
}

EngineFile read_engine_file(const std::filesystem::path& path) {
  auto storage = std::make_shared<const std::string>(read_file(path, kEngineBytesLimit));
  try {
    const auto [description, program, model] = checked_sections(*storage);
    const Json json = Json::parse(description);
    check_whole_numbers(json);
    return {.inputs = ports_from(json.at("inputs")),
            .outputs = ports_from(json.at("outputs")),
            .metadata = json.at("metadata").get<std::map<std::string, std::string>>(),
            .precision = precision_from(json.at("precision")),
            .max_batch = json.at("max_batch"),
            .quantised = precision_from(json.value("quantised", "default")),
            .target = json.at("target"),
            .program_precision = precision_from(json.at("program_precision")),
            .program_batch = json.at("program_batch"),
            .weight_bytes = json.at("weight_bytes"),
            .arena_bytes = json.at("arena_bytes"),
            .program = program,
            .model = model,
            .storage = std::move(storage)};
  } catch (const std::exception& error) {
    fail("cannot use the engine file {}: {}; build it again with `saccade build`", path.string(), error.what());
  }
}

void write_engine_file(const std::filesystem::path& path, const EngineFile& engine, Durable durable) {
  const std::string description = Json{
      {"inputs", ports_json(engine.inputs)},
      {"outputs", ports_json(engine.outputs)},
      {"metadata", engine.metadata},
      {"precision", precision_name(engine.precision)},
      {"max_batch", engine.max_batch},
      {"quantised", precision_name(engine.quantised)},
      {"target", engine.target},
      {"program_precision", precision_name(engine.program_precision)},
      {"program_batch", engine.program_batch},
      {"weight_bytes", engine.weight_bytes},
      {"arena_bytes",
       engine.arena_bytes}}.dump(-1, ' ', false, Json::error_handler_t::replace);
  const Sections sections{description, engine.program, engine.model};
  Preamble preamble{.format = kEngineFormat};
  std::ranges::copy(kEngineMagic, preamble.magic.begin());
  for (std::size_t i = 0; i < sections.size(); ++i) {
    preamble.sections[i].size = sections[i].size();
    std::ranges::copy(content_hash(sections[i]), preamble.sections[i].checksum.begin());
  }
  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&preamble), sizeof preamble});
  for (const std::string_view section : sections) {
    if (!section.empty()) file.write(section);
  }
  file.commit(durable);
}

}  // namespace saccade::engine
