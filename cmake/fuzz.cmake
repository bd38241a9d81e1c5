# With -DSTOKER_FUZZ=ON and clang, tests/fuzz/NAME_fuzz.c becomes the libFuzzer program fuzz/NAME,
# and the target `fuzzers` builds them all. scripts/fuzz.py runs them.
option(STOKER_FUZZ "Build the fuzzers, with clang" OFF)
if(NOT STOKER_FUZZ)
  return()
endif()
if(NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "STOKER_FUZZ needs libFuzzer: configure with -DCMAKE_C_COMPILER=clang")
endif()

# Only the parsers are compiled, a quarter of the program.
file(GLOB parsers CONFIGURE_DEPENDS src/base/*.c src/codec/*.c)
add_library(fuzzed STATIC ${parsers}
  src/admin/knob_text.c
  src/auth/record.c
  src/backing/s3_headers.c src/backing/stamp.c
  src/cli/settings.c src/cli/settings_file.c src/cli/settings_table.c src/cli/typed.c
  src/command/command.c src/command/options.c
  src/control/controller.c src/control/guard_results.c src/control/guard_serving.c
  src/control/guards.c src/control/heuristic.c src/control/period.c
  src/control/choice.c src/control/encoder.c src/control/policy.c src/control/policy_file.c
  src/control/window.c ${CMAKE_BINARY_DIR}/built_in_policies.c
  src/disk/descriptor.c src/disk/label.c
  src/http/head.c
  src/resp/parser.c
  src/s3/address.c
  src/s3/checksums.c src/s3/conditions.c src/s3/credential.c src/s3/documents.c src/s3/framing.c
  src/s3/headers.c src/s3/lifecycle_xml.c src/s3/query.c src/s3/range.c src/s3/tags.c
  src/s3/sigv2.c src/s3/xml_reader.c src/s3/xml_writer.c
  src/s3client/profile.c
  src/store/lifecycle.c src/store/names.c src/store/records.c src/store/tables.c
  src/store/checkpoint_records.c
  src/store/chunk_rows.c src/store/shrink_rows.c src/store/tier_rows.c
  src/telemetry/knobs.c
  tests/fuzz/fuzz.c)
target_include_directories(fuzzed PUBLIC client)
target_compile_options(fuzzed PUBLIC -fsanitize=fuzzer-no-link,address,undefined
                       -fno-sanitize-recover=all)
target_link_options(fuzzed PUBLIC -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzzed PUBLIC llhttp OpenSSL::Crypto PkgConfig::expat PkgConfig::inih
                      PkgConfig::isal PkgConfig::jansson)
if(NOT system_llhttp_FOUND)
  # Its coverage leads the fuzzer to whole heads. Optimising its one huge function takes long.
  target_compile_options(llhttp PRIVATE -O0 -fsanitize-coverage=inline-8bit-counters,pc-table)
endif()

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS tests/fuzz/*_fuzz.c)
foreach(source ${targets})
  get_filename_component(stem ${source} NAME_WE)
  string(REGEX REPLACE "_fuzz$" "" name ${stem})
  add_executable(${stem} ${source})
  target_link_libraries(${stem} fuzzed)
  set_target_properties(${stem} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY fuzz)
  add_dependencies(fuzzers ${stem})
endforeach()
