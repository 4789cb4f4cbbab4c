// ldmatrix, mma.sync and wgmma. Lane 4g + t holds columns 2t and 2t + 1 of rows g and g + 8 of each 16 x 8 result.
#include <immintrin.h>

#include <cstring>

#include "emulator/machine.hpp"

namespace emulator {
namespace {

constexpr Word kWholeWarp = ~0U;

/// Eight 32-bit words, each of one, two or four elements.
struct alignas(32) Words {
  std::array<Word, 8> at;
};

/// One element of each of eight words.
struct alignas(32) Floats {
  std::array<float, 8> at;
};

/// The first elements of the words, then the second, and so on. TF32 has one, whose low 13 bits are dropped.
using Elements = std::array<Floats, 4>;

bool is_integer(Operand type) { return type == Operand::kSigned || type == Operand::kUnsigned; }
std::size_t elements_in_word(Operand type) { return type == Operand::kTf32 ? 1 : type >= Operand::kFloat8 ? 4 : 2; }

/// The highest byte of each word.
__m256 widen_byte(Operand type, __m256i bits) {
  if (type == Operand::kSigned) return _mm256_cvtepi32_ps(_mm256_srai_epi32(bits, 24));
  if (type == Operand::kUnsigned) return _mm256_cvtepi32_ps(_mm256_srli_epi32(bits, 24));
  const __m256i placed = _mm256_srai_epi32(bits, 4) & _mm256_set1_epi32(static_cast<int>(0x87f00000));
  const __m256i is_nan = _mm256_cmpeq_epi32(_mm256_slli_epi32(placed, 1), _mm256_set1_epi32(0x0fe00000));
  return _mm256_castsi256_ps(placed | is_nan) * 0x1p120F;
}

Elements widen(Operand type, const Words& words) {
  const __m256i bits = _mm256_load_si256(reinterpret_cast<const __m256i*>(words.at.data()));
  const auto keep = [bits](Word mask) { return _mm256_and_si256(bits, _mm256_set1_epi32(static_cast<int>(mask))); };
  Elements elements;
  const auto set = [&](std::size_t i, __m256 values) { _mm256_store_ps(elements[i].at.data(), values); };
  if (type == Operand::kTf32) {
    set(0, _mm256_castsi256_ps(keep(0xffffe000)));
  } else if (type == Operand::kBfloat16) {
    set(0, _mm256_castsi256_ps(_mm256_slli_epi32(bits, 16)));
    set(1, _mm256_castsi256_ps(keep(0xffff0000)));
  } else if (type == Operand::kFloat16) {
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_packus_epi32(keep(0xffff), _mm256_srli_epi32(bits, 16)), 0xd8);
    set(0, _mm256_cvtph_ps(_mm256_castsi256_si128(sorted)));
    set(1, _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1)));
  } else {
    for (int byte = 0; byte < 4; ++byte) set(byte, widen_byte(type, _mm256_slli_epi32(bits, 24 - 8 * byte)));
  }
  return elements;
}

/// A warp's 16 rows of A, 32 bytes each. Floats hold the sum of one instruction's integer products exactly.
class WarpRows {
 public:
  WarpRows(Operand type, const std::array<Words, 16>& rows) : type_(type) {
    for (std::size_t row = 0; row < 16; ++row) rows_[row] = widen(type, rows[row]);
  }

  /// `b[w]` holds word w of each of 8 columns. The results go to sums[lane][offset] and the three after it.
  void multiply(const std::array<Words, 8>& b, const std::array<void*, 32>& sums, std::size_t offset,
                bool accumulate) const {
    std::array<Elements, 8> columns;
    for (std::size_t word = 0; word < 8; ++word) {
      columns[word] = widen(is_integer(type_) ? Operand::kSigned : type_, b[word]);
    }
    for (std::size_t row = 0; row < 8; ++row) {
      const __m256d upper = _mm256_castps_pd(dot(row, columns));
      const __m256d lower = _mm256_castps_pd(dot(row + 8, columns));
      const __m256 even = _mm256_castpd_ps(_mm256_unpacklo_pd(upper, lower));
      const __m256 odd = _mm256_castpd_ps(_mm256_unpackhi_pd(upper, lower));
      const auto store = [&](std::size_t lane, __m128 products) {
        float* target = static_cast<float*>(sums[row * 4 + lane]) + offset;
        _mm_storeu_ps(target, add(accumulate ? _mm_loadu_ps(target) : _mm_setzero_ps(), products));
      };
      store(0, _mm256_castps256_ps128(even));
      store(1, _mm256_castps256_ps128(odd));
      store(2, _mm256_extractf128_ps(even, 1));
      store(3, _mm256_extractf128_ps(odd, 1));
    }
  }

 private:
  /// `sums` may be the bits of integers.
  [[nodiscard]] __m128 add(__m128 sums, __m128 products) const {
    if (!is_integer(type_)) return sums + products;
    return _mm_castsi128_ps(_mm_add_epi32(_mm_castps_si128(sums), _mm_cvtps_epi32(products)));
  }

  [[nodiscard]] __m256 dot(std::size_t row, const std::array<Elements, 8>& columns) const {
    __m256 total = _mm256_setzero_ps();
    for (std::size_t i = 0; i < elements_in_word(type_); ++i) {
      __m256 part = _mm256_setzero_ps();
#pragma GCC unroll 8
      for (std::size_t word = 0; word < 8; ++word) {
        part =
            _mm256_fmadd_ps(_mm256_set1_ps(rows_[row][i].at[word]), _mm256_load_ps(columns[word][i].at.data()), part);
      }
      total += part;
    }
    return total;
  }

  Operand type_;
  std::array<Elements, 16> rows_;
};

void require_whole_warp(Word lanes) {
  if (lanes != kWholeWarp) fault_with("a matrix instruction with only lanes {:08x}", lanes);
}

struct MatrixLoad {
  Word* fragment;
  const std::byte* row;
};

template <bool Transposed>
void load_for_warp(const Requests& requests, Word lanes) {
  require_whole_warp(lanes);
  std::array<std::array<std::uint16_t, 8>, 32> rows;
  for (std::size_t lane = 0; lane < 32; ++lane)
    std::memcpy(&rows[lane], static_cast<MatrixLoad*>(requests[lane])->row, 16);
  for (std::size_t lane = 0; lane < 32; ++lane) {
    const std::size_t group = lane / 4;
    const std::size_t pair = lane % 4 * 2;
    Word* fragment = static_cast<MatrixLoad*>(requests[lane])->fragment;
    for (std::size_t matrix = 0; matrix < 4; ++matrix) {
      const auto* of = &rows[matrix * 8];
      fragment[matrix] = Transposed ? of[pair][group] | Word{of[pair + 1][group]} << 16
                                    : of[group][pair] | Word{of[group][pair + 1]} << 16;
    }
  }
}

struct Mma {
  Operand type;
  void* sums;
  const Word* a;
  Word b0;
  Word b1;
};

void place_fragment(std::array<Words, 16>& a, std::size_t lane, const Word* fragment) {
  for (std::size_t i = 0; i < 4; ++i) a[lane / 4 + i % 2 * 8].at[lane % 4 + i / 2 * 4] = fragment[i];
}

void mma_for_warp(const Requests& requests, Word lanes) {
  require_whole_warp(lanes);
  std::array<Words, 16> a;
  std::array<Words, 8> b;
  std::array<void*, 32> sums;
  for (std::size_t lane = 0; lane < 32; ++lane) {
    const Mma& request = *static_cast<Mma*>(requests[lane]);
    const std::size_t group = lane / 4;
    const std::size_t word = lane % 4;
    place_fragment(a, lane, request.a);
    b[word].at[group] = request.b0;
    b[word + 4].at[group] = request.b1;
    sums[lane] = request.sums;
  }
  WarpRows(static_cast<Mma*>(requests[0])->type, a).multiply(b, sums, 0, true);
}

/// An operand of wgmma, as its descriptor places it in shared memory.
class SharedMatrix {
 public:
  SharedMatrix(Wide descriptor, std::uint64_t issued_at)
      : start_(bytes_at(descriptor, 0)),
        leading_(bytes_at(descriptor, 16)),
        stride_(bytes_at(descriptor, 32)),
        row_bytes_(descriptor >> 62 == 0 ? 16 : 256 >> (descriptor >> 62)),
        issued_at_(issued_at) {
    constexpr Wide kKnownBits = 0xc0003fff3fff3fff;
    if ((descriptor & ~kKnownBits) != 0) fault_with("a base offset or stray bits in descriptor {:016x}", descriptor);
  }

  /// Of a K-major matrix.
  [[nodiscard]] Words row(Word number) const {
    const Word first = start_ + number / 8 * stride_ + number % 8 * row_bytes_;
    Words words;
    for (const Word half : {0, 1}) {
      std::memcpy(&words.at[std::size_t{half} * 4], piece(first + half * (row_bytes_ == 16 ? leading_ : 16)), 16);
    }
    return words;
  }

  /// Word w of eight rows from `first` on, for each w. A transposed matrix lies in swizzled lines of one depth each.
  [[nodiscard]] std::array<Words, 8> eight_rows(Word first, bool is_transposed) const {
    std::array<Words, 8> result{};
    for (Word i = 0; i < 8 && !is_transposed; ++i) {
      const Words words = row(first + i);
#pragma GCC unroll 8
      for (std::size_t word = 0; word < 8; ++word) result[word].at[i] = words.at[word];
    }
    const Word along = start_ + first * 2 / row_bytes_ * leading_ + first * 2 % row_bytes_;
    for (Word depth = 0; depth < 16 && is_transposed; ++depth) {
      std::array<std::uint16_t, 8> elements;
      std::memcpy(elements.data(), piece(along + depth / 8 * stride_ + depth % 8 * row_bytes_), 16);
      for (std::size_t i = 0; i < 8; ++i) result[depth / 2].at[i] |= Word{elements[i]} << depth % 2 * 16;
    }
    return result;
  }

 private:
  static Word bytes_at(Wide descriptor, int bit) { return (descriptor >> bit & 0x3fff) * 16; }

  [[nodiscard]] const std::byte* piece(Word address) const {
    Block& block = *machine.current->block;
    const Word offset = swizzled(address, row_bytes_);
    const std::byte* bytes = shared_bytes(block, block.rank << kRankShift | offset, 16, 16);
    if (block.line_written_at[offset / kLineBytes] > issued_at_) {
      fault_with("a bulk copy wrote dynamic offset {} while a wgmma read it", offset - machine.dynamic_start);
    }
    return bytes;
  }

  Word start_;
  Word leading_;
  Word stride_;
  Word row_bytes_;
  std::uint64_t issued_at_;
};

void run_wgmma(const Thread* warp, std::size_t number) {
  const Wgmma& operation = warp->wgmmas.operations[number];
  std::array<void*, 32> sums;
  std::uint64_t issued_at = operation.issued_at;
  for (std::size_t lane = 0; lane < 32; ++lane) {
    const Wgmma& other = warp[lane].wgmmas.operations[number];
    if (other.a != operation.a || other.b != operation.b || other.accumulate != operation.accumulate) {
      fault("the lanes of a warp differ on the operands of a wgmma");
    }
    sums[lane] = other.sums;
    issued_at = std::max(issued_at, other.issued_at);
  }

  const SharedMatrix a(operation.a, issued_at);
  const SharedMatrix b(operation.b, issued_at);
  std::array<Words, 16> a_rows;
  for (Word row = 0; row < 16 && operation.a_fragment == nullptr; ++row) {
    a_rows[row] = a.row(warp->index % 128 / 2 + row);
  }
  for (std::size_t lane = 0; lane < 32 && operation.a_fragment != nullptr; ++lane) {
    place_fragment(a_rows, lane, warp[lane].wgmmas.operations[number].a_fragment);
  }
  const WarpRows rows(operation.type, a_rows);
  for (Word first = 0; first < operation.columns; first += 8) {
    rows.multiply(b.eight_rows(first, operation.b_is_transposed), sums, first / 2, operation.accumulate);
  }
}

void issue(const Wgmma& operation) {
  Thread& self = *machine.current;
  if (!self.wgmma_fenced) fault("a wgmma before wgmma_fence()");
  if ((self.index | 127) >= self.block->threads.size()) fault("a wgmma outside a whole warpgroup");
  self.wgmmas.operations.push_back(operation);
}

/// The multiplications happen only now, so reading the sums early, or reusing their operands' memory, shows.
void finish_wgmmas(const Requests& requests, Word lanes) {
  require_whole_warp(lanes);
  const Word pending = *static_cast<Word*>(requests[0]);
  Thread* warp = machine.current - machine.current->index % 32;
  const std::size_t due = warp->wgmmas.due(pending);
  for (const Thread& lane : std::span(warp, 32)) {
    if (lane.wgmmas.due(pending) != due) fault("the lanes of a warp issued different numbers of wgmmas");
  }
  for (std::size_t number = 0; number < due; ++number) run_wgmma(warp, number);
  for (Thread& lane : std::span(warp, 32)) lane.wgmmas.retire(pending);
}

}  // namespace

void load_matrices(Word (&fragment)[4], Word shared, bool transposed) {
  MatrixLoad request{fragment, shared_bytes(*machine.current->block, shared, 16, 16)};
  meet(kWholeWarp, transposed ? load_for_warp<true> : load_for_warp<false>, &request);
}

void mma(Operand type, void* sums, const Word (&a)[4], Word b0, Word b1) {
  Mma request{type, sums, a, b0, b1};
  meet(kWholeWarp, mma_for_warp, &request);
}

void wgmma_fence() { machine.current->wgmma_fenced = true; }

void wgmma(Operand type, Word columns, void* sums, Wide a, Wide b, bool accumulate) {
  issue({type, columns, sums, a, b, accumulate, machine.clock});
}

void wgmma(Operand type, Word columns, void* sums, const Word* a, Wide b, bool b_is_transposed, bool accumulate) {
  issue({type, columns, sums, 0, b, accumulate, machine.clock, a, b_is_transposed});
}

void wgmma_commit() { machine.current->wgmmas.commit(); }

void wgmma_wait(Word pending) { meet(kWholeWarp, finish_wgmmas, &pending); }

}  // namespace emulator
