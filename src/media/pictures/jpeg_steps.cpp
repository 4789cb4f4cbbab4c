#include "media/pictures/jpeg_steps.hpp"

#include <algorithm>

namespace saccade::media {

bool StepTable::build(std::span<const std::uint8_t, 17> counts, std::span<const std::uint8_t, 256> symbols,
                      bool is_dc) {
  std::uint32_t code = 0;
  int index = 0;
  for (int length = 1; length <= kLongestCode; ++length) {
    starts_[length] = {code, index};
    for (int k = 0; k < counts[length]; ++k, ++index, code += 1U << (kLongestCode - length)) {
      const int symbol = symbols[index % 256];
      if (index > 255 || code + (1U << (kLongestCode - length)) >= 1U << kLongestCode || (is_dc && symbol > 15))
        return false;
      const int value_bits = symbol & 15;
      const int coefficients = is_dc ? 1 : value_bits != 0 || symbol == 0xf0 ? (symbol >> 4) + 1 : kEndOfBlock;
      steps_[index] = {static_cast<std::uint8_t>(length + value_bits), static_cast<std::uint8_t>(coefficients)};
      if (length > kQuickBits) continue;
      std::fill_n(&singles_[code >> (kLongestCode - kQuickBits)], 1 << (kQuickBits - length), steps_[index]);
    }
  }
  starts_[kLongestCode + 1] = {code, index};
  if (!is_dc) build_strides({}, 0);
  return true;
}

/// Fills in the bits that start with the codes of `taken`, which are those from `first` on.
void StepTable::build_strides(Step taken, int first) {
  const int free_bits = kQuickBits - taken.bits;
  for (int length = 1; length <= free_bits; ++length) {
    const int span = 1 << (free_bits - length);
    int at = first + static_cast<int>(starts_[length].code >> (kLongestCode - free_bits));
    for (int index = starts_[length].index; index < starts_[length + 1].index; ++index, at += span) {
      const Step all{static_cast<std::uint8_t>(taken.bits + steps_[index].bits),
                     static_cast<std::uint8_t>(taken.coefficients + steps_[index].coefficients)};
      std::fill_n(&strides_[at], span, all);
      if (all.bits >= kQuickBits || all.coefficients >= kStrideCoefficients) continue;
      // The code's value decides nothing, so what follows it is the same for each.
      const int rest = 1 << (kQuickBits - all.bits);
      build_strides(all, at);
      for (int copy = rest; copy < span; copy += rest) std::copy_n(&strides_[at], rest, &strides_[at + copy]);
    }
  }
}

}  // namespace saccade::media
