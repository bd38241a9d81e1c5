# libstoker. With -DSTOKER_SERVER=OFF it is all that is built.
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS *.c device/*.c)
add_library(stoker_client OBJECT ${sources})
target_include_directories(stoker_client PUBLIC include .)
target_link_libraries(stoker_client PUBLIC stoker_kernels stoker_s3client PkgConfig::jansson ${CMAKE_DL_LIBS})

add_library(libstoker SHARED)
target_link_libraries(libstoker PRIVATE stoker_client)
target_include_directories(libstoker PUBLIC include)
# It is never unloaded, because its handlers for fork() cannot be withdrawn from a running call.
target_link_options(libstoker PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/stoker.map
                    -Wl,-z,nodelete -Wl,--as-needed)
if(NOT STOKER_SANITIZE)
  target_link_options(libstoker PRIVATE -Wl,--no-undefined)
endif()
set_target_properties(libstoker PROPERTIES
  OUTPUT_NAME stoker VERSION ${PROJECT_VERSION} SOVERSION 0 PUBLIC_HEADER include/stoker.h
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/stoker.map)

file(RELATIVE_PATH pc_to_prefix /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
configure_file(stoker.pc.in stoker.pc @ONLY)
install(TARGETS libstoker LIBRARY COMPONENT library PUBLIC_HEADER COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/stoker.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT library)

if(STOKER_TESTS)
  add_executable(round_trip ../examples/round_trip.c)
  target_link_libraries(round_trip libstoker)
endif()

# A wheel cannot hold the links of a versioned library.
install(PROGRAMS $<TARGET_FILE:libstoker> DESTINATION stoker RENAME libstoker.so
        COMPONENT python EXCLUDE_FROM_ALL)
