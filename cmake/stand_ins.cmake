# The stand-ins for NVIDIA's libraries, in stand-ins/, and the tests of client/.

add_library(stand_in_cuda SHARED tests/cuda/contexts.c tests/cuda/memory.c tests/cuda/streams.c)
target_link_libraries(stand_in_cuda PRIVATE stoker_kernels)
# It has its own copy of the kernels' host code, whatever the program exports.
target_link_options(stand_in_cuda PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic-functions)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(stand_in_cufile SHARED tests/cuda/cufile.c)
target_link_libraries(stand_in_cufile PRIVATE stand_in_cuda stoker_base)
set_target_properties(stand_in_cufile PROPERTIES OUTPUT_NAME cufile SOVERSION 0)

foreach(library stand_in_cuda stand_in_cufile)
  target_include_directories(${library} PRIVATE tests client)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY stand-ins)
endforeach()

add_library(stoker_device STATIC)
target_link_libraries(stoker_device PUBLIC stoker_client)
target_include_directories(stoker_device PUBLIC tests)
stoker_unit_tests(device)
add_dependencies(device_test_helpers stand_in_cufile)
target_link_options(device_start_test PRIVATE -Wl,--wrap=access)

add_executable(client_calls_test tests/unit/client/calls_test.c tests/unit/client/served.c)
target_link_libraries(client_calls_test device_test_helpers)
set_target_properties(client_calls_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
add_dependencies(client_calls_test stoker)

add_executable(device_with_server tests/cuda/with_server.c)
target_link_libraries(device_with_server device_test_helpers)
set_target_properties(device_with_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)

add_library(stand_in_nvml SHARED tests/cuda/nvml.c)
set_target_properties(stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                                               LIBRARY_OUTPUT_DIRECTORY stand-ins)

# They use the sanitizers of the program that loads them, which may be linked statically.
foreach(library stand_in_cuda stand_in_cufile stand_in_nvml)
  target_link_options(${library} PRIVATE -fno-sanitize=all)
endforeach()
