#include "vulncheck/wire/websocket.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <utility>

#include "vulncheck/bytes/notation.hpp"
#include "vulncheck/bytes/text.hpp"

namespace vulncheck::wire {
namespace {

enum Opcode : std::uint8_t { continuation = 0, text = 1, binary = 2, close = 8, ping = 9, pong = 10 };
constexpr std::array<std::string_view, 11> opcode_names{"continuation", "text", "binary", "3", "4", "5", "6", "7",
                                                        "close",        "ping", "pong"};
/// Fixed, so that a row sends the same bytes every time.
constexpr std::string_view mask = "\x37\xfa\x21\x3d";

void apply_mask(std::string& payload, std::string_view key) {
  for (std::size_t at = 0; at < payload.size(); ++at) payload[at] ^= key[at % 4];
}

Event garbage(std::string problem) { return {.kind = EventKind::garbage, .text = std::move(problem)}; }

std::optional<Event> control_event(WsFrame frame) {
  if (!frame.fin || frame.payload.size() > 125) return garbage("a control frame is fragmented or over 125 bytes");
  if (frame.opcode == ping) return std::nullopt;
  if (frame.opcode == pong) return Event{.kind = EventKind::ws_pong, .body = std::move(frame.payload)};
  if (frame.payload.size() == 1) return garbage("a close frame has one byte of payload");
  const auto code = static_cast<std::uint32_t>(bytes::from_big_endian(frame.payload.substr(0, 2)));
  return Event{.kind = EventKind::ws_close, .code = code, .body = frame.payload.erase(0, 2)};
}

}  // namespace

std::optional<std::uint8_t> opcode_named(std::string_view name) {
  const auto* found = std::ranges::find(opcode_names, name);
  if (found == opcode_names.end()) return std::nullopt;
  return static_cast<std::uint8_t>(found - opcode_names.begin());
}

std::string encode(const WsFrame& frame) {
  const std::uint64_t length = frame.declared_length.value_or(frame.payload.size());
  const int width = frame.length_bytes != 0 ? frame.length_bytes : length < 126 ? 0 : length < 65536 ? 2 : 8;
  const std::uint64_t short_length = width == 0 ? length : width == 2 ? 126 : 127;
  std::string payload = frame.payload;
  if (frame.masked) apply_mask(payload, mask);
  return bytes::big_endian((frame.fin ? 0x80U : 0U) | frame.reserved << 4U | frame.opcode, 1) +
         bytes::big_endian((frame.masked ? 0x80U : 0U) | short_length, 1) + bytes::big_endian(length, width) +
         std::string(frame.masked ? mask : "") + payload;
}

std::optional<WsFrame> decode_ws_frame(std::string_view bytes, std::size_t& used) {
  if (bytes.size() < 2) return std::nullopt;
  const auto first = static_cast<std::uint8_t>(bytes[0]);
  const auto second = static_cast<std::uint8_t>(bytes[1]);
  WsFrame frame{.opcode = static_cast<std::uint8_t>(first & 15U),
                .fin = first >= 0x80,
                .reserved = static_cast<std::uint8_t>(first >> 4U & 7U),
                .masked = second >= 0x80};
  std::uint64_t length = second & 0x7fU;
  frame.length_bytes = length == 126 ? 2 : length == 127 ? 8 : 0;
  const std::size_t head = 2 + frame.length_bytes + (frame.masked ? 4 : 0);
  if (bytes.size() < head) return std::nullopt;
  if (frame.length_bytes != 0) length = bytes::from_big_endian(bytes.substr(2, frame.length_bytes));
  if (bytes.size() - head < length) return std::nullopt;
  frame.payload = bytes.substr(head, length);
  if (frame.masked) apply_mask(frame.payload, bytes.substr(head - 4, 4));
  used = head + length;
  return frame;
}

std::vector<std::string> describe_ws_frames(std::string_view bytes) {
  std::vector<std::string> lines;
  std::size_t used = 0;
  while (const auto frame = decode_ws_frame(bytes, used)) {
    bytes.remove_prefix(used);
    const auto name = frame->opcode < opcode_names.size() ? std::string(opcode_names.at(frame->opcode))
                                                          : std::to_string(frame->opcode);
    lines.push_back(fmt::format("{}{}{}{} '{}'", name, frame->fin ? "" : " fin=0", frame->masked ? " masked" : "",
                                frame->reserved != 0 ? fmt::format(" rsv={}", frame->reserved) : "",
                                bytes::excerpt(frame->payload, 80)));
  }
  if (!bytes.empty()) lines.push_back(bytes::excerpt(bytes, 80));
  return lines;
}

std::string websocket_accept(std::string_view key) {
  const std::string input = std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(input.data()), input.size(), digest.data());
  std::array<unsigned char, 32> encoded{};
  return {encoded.begin(), encoded.begin() + EVP_EncodeBlock(encoded.data(), digest.data(), digest.size())};
}

std::optional<Event> MessageReader::read(std::string_view bytes, std::size_t& used) {
  auto frame = decode_ws_frame(bytes, used);
  if (!frame) return std::nullopt;
  if (frame->masked) return garbage("the server masked a frame");
  if (frame->reserved != 0) return garbage("the server set a reserved bit");
  if ((frame->opcode & 7U) > binary) return garbage(fmt::format("the server sent opcode {}", frame->opcode));
  if (frame->length_bytes != 0 && frame->payload.size() < (frame->length_bytes == 2 ? 126U : 65536U)) {
    return garbage("a length is not in its shortest form");
  }
  if (frame->opcode >= close) return control_event(std::move(*frame));
  if ((frame->opcode == continuation) != partial_.has_value()) return garbage("message fragments are out of order");
  if (!partial_) partial_ = Event{.kind = frame->opcode == text ? EventKind::ws_text : EventKind::ws_binary};
  partial_->body += frame->payload;
  return frame->fin ? std::exchange(partial_, std::nullopt) : std::nullopt;
}

}  // namespace vulncheck::wire
