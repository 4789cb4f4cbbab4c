#pragma once

#include <array>
#include <cstdint>
#include <span>

// A JPEG's Huffman tables, as far as it takes to step over codes without decoding them.
namespace saccade::media {

inline constexpr int kCoefficients = 64;

/// What some codes and their values take from the data, and from a block's coefficients. Without bits, it is none.
struct Step {
  std::uint8_t bits = 0;
  std::uint8_t coefficients = 0;
};

class StepTable {
 public:
  /// Its coefficients take a block past its end, further than any other code can.
  static constexpr int kEndOfBlock = 96;
  /// Longer codes are under a percent of a photograph's. More bits take longer to build than they save on a thumbnail.
  static constexpr int kQuickBits = 11;
  /// A stride's last code starts within so many coefficients, so it is safe while a block has that many left.
  static constexpr int kStrideCoefficients = 8;
  /// By the next bits of the data.
  using QuickSteps = std::array<Step, 1 << kQuickBits>;

  /// From the number of codes of each length, and their symbols. False for a table that libjpeg would refuse.
  bool build(std::span<const std::uint8_t, 17> counts, std::span<const std::uint8_t, 256> symbols, bool is_dc);

  [[nodiscard]] const QuickSteps& singles() const { return singles_; }
  /// All the codes that lie within the bits, of an AC table. The last one's value may reach beyond.
  [[nodiscard]] const QuickSteps& strides() const { return strides_; }

  /// Of a code that starts at the top bit, and is too long for those.
  [[nodiscard]] Step long_step_at(std::uint64_t bits) const {
    const auto code = static_cast<std::uint32_t>(bits >> (64 - kLongestCode));
    for (int length = kQuickBits + 1; length <= kLongestCode; ++length) {
      if (code >= starts_[length + 1].code) continue;
      return steps_[starts_[length].index + ((code - starts_[length].code) >> (kLongestCode - length))];
    }
    return {};
  }

 private:
  static constexpr int kLongestCode = 16;

  /// Of the codes of one length.
  struct Start {
    std::uint32_t code;  ///< Left-aligned in 16 bits.
    int index;
  };

  void build_strides(Step taken, int first);

  QuickSteps singles_{};
  QuickSteps strides_{};
  std::array<Step, 256> steps_;
  std::array<Start, kLongestCode + 2> starts_;
};

}  // namespace saccade::media
