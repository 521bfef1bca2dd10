#include "vulncheck/differential/request.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "vulncheck/bytes/notation.hpp"
#include "vulncheck/bytes/text.hpp"

namespace vulncheck::differential {
namespace {

struct Oddity {
  std::string_view label;
  std::string_view text;  ///< `@` stands for the part's plain text.
};

struct Part {
  std::string name;
  std::string plain;
  std::vector<Oddity> oddities;  ///< With none, the part never deviates.
};
using Parts = std::vector<Part>;

/// Octets that one parser or another takes for white space, an end or a sign.
constexpr std::array<std::string_view, 11> odd_octets{"00", "09", "0a", "0b", "0c", "0d", "20", "2c", "7f", "85", "a0"};
/// Its `host` is in lower case so that the probe adds no header of the user's to it, which would change its size.
constexpr std::string_view inner_request = R"(GET ${path} HTTP/1.1\r\nhost: ${authority}\r\n\r\n)";

Part line_end(std::string name) {
  return {std::move(name), R"(\r\n)", {{"bare-lf", R"(\n)"}, {"bare-cr", R"(\r)"}, {"lf-cr", R"(\n\r)"}}};
}

Part colon(std::string name) {
  return {std::move(name), ": ", {{"tight", ":"}, {"doubled", ":: "}, {"folded", R"(:\r\n\x20)"}}};
}

Parts length_field(std::string_view content) {
  return {{"length-name", "Content-Length", {{"upper-case", "CONTENT-LENGTH"}, {"underscore", "Content_Length"}}},
          colon("length-colon"),
          {"length",
           fmt::format("${{size:{}}}", content),
           {{"plus", "+@"},
            {"minus", "-@"},
            {"zeros", "00000000000000000000@"},
            {"hex-prefix", "0x@"},
            {"fraction", "@.0"},
            {"exponent", "@e0"},
            {"parameter", "@;a=b"},
            {"quoted", R"("@")"},
            {"same-twice", "@, @"},
            {"then-zero", "@, 0"},
            {"after-zero", "0, @"},
            {"two-words", "@ 0"},
            {"empty", ""},
            {"two-to-the-64", "18446744073709551616"}}},
          line_end("length-end")};
}

Parts coding_field() {
  return {
      {"coding-name", "Transfer-Encoding", {{"lower-case", "transfer-encoding"}, {"underscore", "Transfer_Encoding"}}},
      colon("coding-colon"),
      {"coding",
       "chunked",
       {{"upper-case", "CHUNKED"},
        {"twice", "@, @"},
        {"after-identity", "identity, @"},
        {"then-identity", "@, identity"},
        {"after-gzip", "gzip, @"},
        {"identity", "identity"},
        {"prefixed", "x@"},
        {"suffixed", "@x"},
        {"parameter", "@;a=b"},
        {"quoted", R"("@")"},
        {"empty", ""},
        {"kelvin-sign", R"(chun\xe2\x84\xaaed)"}}},
      line_end("coding-end")};
}

Part extra_field(std::string name) {
  return {std::move(name),
          "",
          {{"length-zero", R"(Content-Length: 0\r\n)"},
           {"chunked", R"(Transfer-Encoding: chunked\r\n)"},
           {"identity", R"(Transfer-Encoding: identity\r\n)"},
           {"length-behind-lf", R"(X: a\nContent-Length: 0\r\n)"},
           {"length-behind-cr", R"(X: a\rContent-Length: 0\r\n)"},
           {"no-colon", R"(X\r\n)"},
           {"no-name", R"(: a\r\n)"},
           {"only-space", R"(\x20\r\n)"},
           {"hop-by-hop", R"(Connection: content-length, transfer-encoding\r\n)"},
           {"expect", R"(Expect: 100-continue\r\n)"}}};
}

Parts chunks() {
  return {{"size",
           "a",
           {{"upper-case", "A"},
            {"decimal", "10"},
            {"short", "9"},
            {"long", "b"},
            {"plus", "+a"},
            {"minus", "-a"},
            {"hex-prefix", "0xa"},
            {"underscore", "0_a"},
            {"zeros", "00000000000000000000a"},
            {"suffixed", "az"},
            {"past-32-bits", "10000000a"},
            {"past-64-bits", "1000000000000000a"}}},
          {"extension",
           "",
           {{"plain", ";a=b"},
            {"empty", ";"},
            {"spaced", " ; a = b"},
            {"lf", R"(;a\nb)"},
            {"cr", R"(;a\rb)"},
            {"open-quote", R"(;a="b)"},
            {"quoted-crlf", R"(;a="\r\n")"},
            {"no-semicolon", " a=b"}}},
          line_end("size-end"),
          {"data", "0123456789"},
          {"data-end", R"(\r\n)", {{"bare-lf", R"(\n)"}, {"missing", ""}, {"letters", "XX"}, {"doubled", "@@"}}},
          {"last-size",
           "0",
           {{"zeros", "000"}, {"minus", "-0"}, {"hex-prefix", "0x0"}, {"extension", "0;a"}, {"empty", ""}}},
          line_end("last-end"),
          extra_field("trailer"),
          line_end("body-end")};
}

Parts parts_of(Shape shape) {
  Parts parts{{"start", "", {{"empty-line", R"(\r\n)"}, {"empty-lines", R"(\r\n\r\n\r\n)"}}},
              {"request-line", "${method} ${path} HTTP/1.1"},
              line_end("line-end"),
              {"host", R"(Host: ${authority}\r\n)"},
              extra_field("first-field")};
  const auto add = [&](const Parts& more) { parts.insert(parts.end(), more.begin(), more.end()); };
  const auto content = (shape == Shape::both ? R"(0\r\n\r\n)" : "") + std::string(inner_request);
  if (shape != Shape::chunked) add(length_field(content));
  if (shape != Shape::length) add(coding_field());
  add({extra_field("last-field"), line_end("head-end")});
  add(shape == Shape::chunked ? chunks() : Parts{{"content", content}});
  return parts;
}

/// The standard fixes what the engine gives, but not what a distribution makes of it.
std::size_t below(std::mt19937_64& random, std::size_t bound) { return random() % bound; }

Deviation deviation_of(const Part& part, std::mt19937_64& random) {
  if (part.plain.empty() || below(random, 3) > 0) {
    const auto& [label, text] = part.oddities[below(random, part.oddities.size())];
    return {part.name, std::string(label), bytes::replace_all(std::string(text), "@", part.plain)};
  }
  const auto octet = odd_octets.at(below(random, odd_octets.size()));
  if (below(random, 2) == 0) {
    return {part.name, fmt::format("after-0x{}", octet), fmt::format("\\x{}{}", octet, part.plain)};
  }
  return {part.name, fmt::format("then-0x{}", octet), fmt::format("{}\\x{}", part.plain, octet)};
}

std::string size_of(std::string_view text) { return std::to_string(text.size()); }

}  // namespace

Request draw(std::mt19937_64& random) {
  Request request{.shape = static_cast<Shape>(below(random, 3))};
  auto parts = parts_of(request.shape);
  std::erase_if(parts, [](const Part& part) { return part.oddities.empty(); });
  std::map<std::size_t, Deviation> chosen;
  for (auto wanted = 1 + below(random, max_deviations); wanted > 0; --wanted) {
    const auto place = below(random, parts.size());
    chosen[place] = deviation_of(parts[place], random);
  }
  for (auto& [place, deviation] : chosen) request.deviations.push_back(std::move(deviation));
  return request;
}

std::string name_of(const Request& request) {
  std::string name = std::array{"sized", "chunked", "both"}.at(static_cast<std::size_t>(request.shape));
  std::string_view gap = "-";
  for (const auto& [part, label, text] : request.deviations) {
    name.append(std::exchange(gap, "-and-")).append(part).append("-").append(label);
  }
  return name;
}

std::string notation_of(const Request& request, std::string_view method) {
  std::string notation;
  for (const auto& part : parts_of(request.shape)) {
    const auto deviation = std::ranges::find(request.deviations, part.name, &Deviation::part);
    const auto& text = deviation == request.deviations.end() ? part.plain : deviation->text;
    notation.append(text).append(text.ends_with(R"(\n)") ? "\n" : "");
  }
  // A space that begins a source line would be taken for indentation.
  return bytes::replace_all(bytes::replace_all(notation, "\n ", "\n\\x20"), "${method}", method);
}

std::string bytes_of(std::string_view notation, const std::string& authority, const std::string& path) {
  const bytes::Variables variables{{"authority", authority}, {"path", path}};
  const bytes::Scope::Functions functions{{"size", size_of}};
  return bytes::render(notation, {.variables = &variables, .functions = &functions});
}

}  // namespace vulncheck::differential
