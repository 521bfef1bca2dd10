find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One binary, so that CI links and starts the sanitizers once.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(unit-tests ${sources})
get_property(modules GLOBAL PROPERTY vulncheck_modules)
target_link_libraries(unit-tests PRIVATE ${modules} fuzz_targets GTest::gmock_main rapidcheck)
add_test(NAME unit COMMAND unit-tests --gtest_brief=1)
