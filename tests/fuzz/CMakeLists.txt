add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC test_support)
add_library(fuzz_rounds OBJECT rounds.c)
add_library(fuzz_libfuzzer OBJECT libfuzzer.c)
target_link_libraries(fuzz_rounds PUBLIC fuzz_support)
target_link_libraries(fuzz_libfuzzer PUBLIC fuzz_support)
add_custom_target(fuzzers)

# ft_add_fuzzer(NAME LIBRARY...) builds fuzz_NAME.c as the test test_fuzz_NAME and, with FT_FUZZ, as
# the libFuzzer program fuzz_NAME.
function(ft_add_fuzzer name)
  add_executable(test_fuzz_${name} fuzz_${name}.c)
  target_link_libraries(test_fuzz_${name} PRIVATE fuzz_rounds ${ARGN})
  ft_register_test(fuzz_${name} test_fuzz_${name})
  if(FT_FUZZ)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_libfuzzer ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  endif()
endfunction()

ft_add_fuzzer(config ft_config)
