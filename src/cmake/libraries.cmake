# Third-party libraries, each under one short target name.
if(VULNCHECK_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  set(OPENSSL_USE_STATIC_LIBS ON)
  set(ZLIB_USE_STATIC_LIBS ON)
endif()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(pugixml REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(json INTERFACE)
target_link_libraries(json INTERFACE nlohmann_json::nlohmann_json)

# For a library without a CMake package file: a header to find, then what to link.
function(vulncheck_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${${name}_INCLUDE_DIR})
  foreach(file IN LISTS ARGN)
    find_library(${file}_LIBRARY ${file} REQUIRED)
    target_link_libraries(${name} INTERFACE ${${file}_LIBRARY})
  endforeach()
endfunction()

vulncheck_library(asio_headers asio.hpp)
vulncheck_library(brotli_encoder brotli/encode.h brotlienc brotlicommon)
vulncheck_library(mustache kainjow/mustache.hpp)
vulncheck_library(nghttp2 nghttp2/nghttp2.h nghttp2)
vulncheck_library(toml_headers toml++/toml.h)
vulncheck_library(zstandard zstd.h zstd)

# Asio and toml++ are compiled once here instead of in every file that uses them.
function(vulncheck_compile_once name source)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${source}")
  add_library(${name} STATIC ${PROJECT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PUBLIC ${name}_headers)
endfunction()

vulncheck_compile_once(asio "#include <asio/impl/src.hpp>\n")
target_compile_definitions(asio PUBLIC ASIO_SEPARATE_COMPILATION ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
target_link_libraries(asio PUBLIC Threads::Threads)

# toml++ 3.3 asserts things of its input that a line such as "[:" breaks, and under NDEBUG has the optimiser assume them.
# With neither, it goes on to its own syntax error.
vulncheck_compile_once(toml [[
#undef NDEBUG
#define TOML_ASSERT(expr) static_assert(true)
#define TOML_IMPLEMENTATION
#include <toml++/toml.h>
]])
target_compile_definitions(toml PUBLIC TOML_HEADER_ONLY=0)

if(VULNCHECK_STATIC)
  # Debian 12 has no libfmt.a, and fmt's header-only mode would cost five seconds in every file.
  vulncheck_library(fmt_headers fmt/format-inl.h)
  vulncheck_compile_once(fmt [[
#include <fmt/format-inl.h>
FMT_BEGIN_NAMESPACE
using namespace detail;
template char detail::decimal_point_impl<char>(locale_ref);
template thousands_sep_result<char> detail::thousands_sep_impl<char>(locale_ref);
template std::locale locale_ref::get<std::locale>() const;
FMT_END_NAMESPACE
]])
  add_library(fmt::fmt ALIAS fmt)
  if(TARGET pugixml::static)
    set_property(TARGET pugixml::pugixml PROPERTY INTERFACE_LINK_LIBRARIES pugixml::static)
  endif()
  set(CMAKE_FIND_LIBRARY_SUFFIXES .so .a)  # For the fixtures' own programs, which are not shipped.
else()
  find_package(fmt REQUIRED)
endif()

# The light header fmt/core.h declares fmt::format; from fmt 12.2 on, only when asked to.
if(VULNCHECK_STATIC OR fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()

# When it optimises, g++ 12 inlines one half of Asio's frame allocator and then warns that the halves differ.
target_compile_options(asio PUBLIC $<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:-Wno-mismatched-new-delete>)
