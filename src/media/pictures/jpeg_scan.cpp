#include "media/pictures/jpeg_scan.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <vector>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "core/numeric.hpp"
#include "media/pictures/jpeg_walk.hpp"

namespace saccade::media {
namespace {

/// Appends the bytes up to the next marker, without the zeros that follow each 0xff. Returns that marker, or 0 for
/// none.
int unstuff(std::string_view& data, std::string& bytes) {
  for (std::size_t at = 0; (at = data.find('\xff')) != std::string_view::npos && at + 1 < data.size();) {
    const auto marker = static_cast<unsigned char>(data[at + 1]);
    bytes.append(data.substr(0, marker == 0 ? at + 1 : at));
    data.remove_prefix(at + 2);
    if (marker != 0) return marker;
  }
  return 0;
}

}  // namespace

bool has_hole(std::string_view data) {
  // Half a sector. The usual tables code a dozen blocks in it, each with all its 63 coefficients at -1.
  constexpr std::size_t kShortestHole = 256;
  // Any such run holds a whole piece of half that length, so only the starts of those need a look.
  for (std::size_t at = 0; at < data.size(); at += kShortestHole / 2) {
    if (data[at] != '\0') continue;
    const std::size_t start = data.find_last_not_of('\0', at) + 1;
    if (std::min(data.find_first_not_of('\0', at), data.size()) - start >= kShortestHole) return true;
  }
  return false;
}

bool codes_flat_as_zeros(const jpeg_decompress_struct& codec) {
  return std::all_of(codec.comp_info, codec.comp_info + codec.num_components,
                     [&](const jpeg_component_info& component) {
                       const JHUFF_TBL* const table = codec.ac_huff_tbl_ptrs[component.ac_tbl_no % NUM_HUFF_TBLS];
                       return table != nullptr && table->huffval[0] == 0;
                     });
}

bool is_whole_scan(const jpeg_decompress_struct& codec, std::string_view data) {
  const std::span<jpeg_component_info* const> components(codec.cur_comp_info, codec.comps_in_scan);
  const bool is_interleaved = components.size() > 1;
  std::array<std::optional<StepTable>, 2 * NUM_HUFF_TBLS> tables;
  const auto table_for = [&](int number, bool is_dc) -> const StepTable* {
    const JHUFF_TBL* const table =
        number < NUM_HUFF_TBLS ? (is_dc ? codec.dc_huff_tbl_ptrs : codec.ac_huff_tbl_ptrs)[number] : nullptr;
    if (table == nullptr) return nullptr;
    std::optional<StepTable>& built = tables[2 * number + (is_dc ? 0 : 1)];
    return built || built.emplace().build(table->bits, table->huffval, is_dc) ? &*built : nullptr;
  };
  std::vector<BlockTables> unit;
  for (const jpeg_component_info* component : components) {
    const BlockTables block{table_for(component->dc_tbl_no, true), table_for(component->ac_tbl_no, false)};
    if (block.dc == nullptr || block.ac == nullptr || component->quant_tbl_no >= NUM_QUANT_TBLS ||
        codec.quant_tbl_ptrs[component->quant_tbl_no] == nullptr) {
      return false;
    }
    unit.insert(unit.end(), is_interleaved ? component->h_samp_factor * component->v_samp_factor : 1, block);
  }
  if (unit.size() > D_MAX_BLOCKS_IN_MCU) return false;

  std::int64_t units = ceil_div(codec.image_width, DCTSIZE * (is_interleaved ? codec.max_h_samp_factor : 1)) *
                       ceil_div(codec.image_height, DCTSIZE * (is_interleaved ? codec.max_v_samp_factor : 1));
  const std::int64_t interval = codec.restart_interval != 0 ? codec.restart_interval : units;
  const bool may_have_zeros = codes_flat_as_zeros(codec);
  UnitWalk walk(unit);
  std::vector<CodedInterval> intervals;
  std::string bytes;
  bytes.reserve(data.size() + UnitWalk::kOverrunBytes);
  for (int restarts = 0; units > 0; units -= interval, ++restarts) {
    const bool is_last = units <= interval;
    const std::size_t begin = bytes.size();
    if (unstuff(data, bytes) != (is_last ? JPEG_EOI : JPEG_RST0 + restarts % 8)) return false;
    if (!may_have_zeros && has_hole(std::string_view(bytes).substr(begin))) return false;
    intervals.push_back({8 * begin, 8 * bytes.size(), std::min(units, interval)});
    if (!is_last && intervals.size() < UnitWalk::kWalkers) continue;
    if (!walk.are_whole(bytes.append(UnitWalk::kOverrunBytes, '\0').data(), intervals)) return false;
    intervals.clear();
    bytes.clear();
  }
  return true;
}

}  // namespace saccade::media
