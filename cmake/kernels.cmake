# stoker_kernels: the kernels of client/kernels compiled as C, and with nvcc also their image.
find_program(STOKER_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
             PATH_SUFFIXES bin DOC "The CUDA compiler, or OFF to build without GPU kernels")

add_library(stoker_kernels STATIC client/kernels/host.c client/kernels/image.c)
target_include_directories(stoker_kernels PUBLIC client)
target_link_libraries(stoker_kernels PUBLIC stoker_codec)
set_target_properties(stoker_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
if(STOKER_TESTS)
  stoker_unit_tests(kernels)
endif()

# An nvcc that is older than 11.8, or does not accept the host's compiler, counts as none.
if(STOKER_NVCC AND NOT STOKER_NVCC STREQUAL STOKER_NVCC_THAT_WORKS)
  execute_process(COMMAND ${STOKER_NVCC} -arch=sm_90 -E -x cu /dev/null
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE said)
  if(failed)
    message(WARNING "Building without GPU kernels, because ${STOKER_NVCC} fails: ${said}")
    return()
  endif()
  set(STOKER_NVCC_THAT_WORKS ${STOKER_NVCC} CACHE INTERNAL "")
endif()
if(NOT STOKER_NVCC)
  return()
endif()

set(image ${PROJECT_BINARY_DIR}/kernels.fatbin)
add_custom_command(OUTPUT ${image}
  COMMAND ${STOKER_NVCC} -fatbin -o ${image} -MD -MF ${image}.d
          -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90
          -gencode=arch=compute_80,code=compute_80
          "$<$<BOOL:${STOKER_WERROR}>:-Werror=all-warnings>"
          -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/client
          ${PROJECT_SOURCE_DIR}/client/kernels/kernels.cu
  DEPENDS client/kernels/kernels.cu DEPFILE ${image}.d COMMAND_EXPAND_LISTS VERBATIM)
set_source_files_properties(client/kernels/image.c PROPERTIES OBJECT_DEPENDS ${image})
target_compile_definitions(stoker_kernels PRIVATE KERNEL_IMAGE_PATH="${image}")
