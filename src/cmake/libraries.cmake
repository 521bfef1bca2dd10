# Third-party libraries, each under one short target name.
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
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

vulncheck_compile_once(toml "#define TOML_IMPLEMENTATION\n#include <toml++/toml.h>\n")
target_compile_definitions(toml PUBLIC TOML_HEADER_ONLY=0)
