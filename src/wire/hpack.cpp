#include <nghttp2/nghttp2.h>

#include <array>

#include "vulncheck/wire/h2.hpp"

namespace vulncheck::wire {
namespace {

constexpr std::size_t max_decoded = 4U << 20U;
constexpr std::size_t entry_overhead = 32;

/// HPACK's Huffman code is canonical, so the length of each octet's code determines it.
constexpr std::array<std::uint8_t, 256> code_lengths{
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28,
    28, 28, 28, 6,  10, 10, 12, 13, 6,  8,  11, 10, 10, 8,  11, 8,  6,  6,  6,  5,  5,  5,  6,  6,  6,  6,  6,  6,  6,
    7,  8,  15, 6,  12, 10, 13, 6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
    7,  8,  7,  8,  13, 19, 13, 14, 6,  15, 5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,  6,  7,  6,  5,
    5,  6,  7,  7,  7,  7,  7,  15, 11, 14, 13, 28, 20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23, 24,
    24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24, 22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22,
    23, 23, 21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23, 26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26,
    27, 27, 26, 24, 25, 19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23,
    22, 22, 25, 25, 24, 24, 26, 23, 26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26};

constexpr std::array<std::uint32_t, 256> canonical_codes() {
  std::array<std::uint32_t, 256> codes{};
  std::uint32_t next = 0;
  for (unsigned length = 1; length <= 30; ++length, next <<= 1U) {
    for (std::size_t octet = 0; octet < codes.size(); ++octet) {
      if (code_lengths.at(octet) == length) codes.at(octet) = next++;
    }
  }
  return codes;
}

}  // namespace

std::string hpack_integer(std::uint64_t value, unsigned prefix_bits, std::uint8_t flags) {
  const std::uint64_t full = (1U << prefix_bits) - 1;
  std::string encoded(1, static_cast<char>(flags | std::min(value, full)));
  if (value < full) return encoded;
  for (value -= full; value >= 128; value >>= 7U) encoded += static_cast<char>(value | 128U);
  return encoded + static_cast<char>(value);
}

std::string hpack_string(std::string_view text) { return hpack_integer(text.size(), 7, 0).append(text); }

std::string hpack_block(const Fields& fields) {
  std::string block;
  for (const auto& [name, value] : fields) block.append(1, '\0').append(hpack_string(name)).append(hpack_string(value));
  return block;
}

std::string huffman(std::string_view text) {
  static constexpr auto codes = canonical_codes();
  std::string encoded;
  std::uint64_t bits = 0;
  unsigned count = 0;
  for (const unsigned char octet : text) {
    bits = bits << code_lengths.at(octet) | codes.at(octet);
    for (count += code_lengths.at(octet); count >= 8; count -= 8) encoded += static_cast<char>(bits >> (count - 8));
  }
  if (count > 0) encoded += static_cast<char>(bits << (8 - count) | 0xffU >> count);
  return encoded;
}

HpackDecoder::HpackDecoder() {
  nghttp2_hd_inflater* inflater = nullptr;
  if (nghttp2_hd_inflate_new(&inflater) != 0) throw std::bad_alloc();
  inflater_.reset(inflater, nghttp2_hd_inflate_del);
}

void HpackDecoder::resize_table(std::size_t size) { nghttp2_hd_inflate_change_table_size(inflater_.get(), size); }

std::optional<Fields> HpackDecoder::decode(std::string_view block) {
  Fields fields;
  while (decoded_ <= max_decoded) {
    nghttp2_nv field{};
    int state = 0;
    const auto used = nghttp2_hd_inflate_hd2(inflater_.get(), &field, &state,
                                             reinterpret_cast<const std::uint8_t*>(block.data()), block.size(), 1);
    if (used < 0) break;
    block.remove_prefix(used);
    if ((state & NGHTTP2_HD_INFLATE_EMIT) != 0) {
      fields.emplace_back(std::string(field.name, field.name + field.namelen),
                          std::string(field.value, field.value + field.valuelen));
      decoded_ += field.namelen + field.valuelen + entry_overhead;
    }
    if ((state & NGHTTP2_HD_INFLATE_FINAL) != 0) {
      nghttp2_hd_inflate_end_headers(inflater_.get());
      return fields;
    }
    if (state == 0 && block.empty()) break;
  }
  return std::nullopt;
}

}  // namespace vulncheck::wire
