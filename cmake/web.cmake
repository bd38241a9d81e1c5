# The dashboard's files become a C table. Included, this adds that step; run, it is the step.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  file(GLOB web_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
  add_custom_command(
    OUTPUT web_files.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${web_files}" -P ${CMAKE_CURRENT_LIST_FILE}
    DEPENDS ${web_files} ${CMAKE_CURRENT_LIST_FILE}
    VERBATIM)
  target_sources(stoker_admin PRIVATE ${CMAKE_BINARY_DIR}/web_files.c)
  return()
endif()

foreach(file ${FILES})
  get_filename_component(name ${file} NAME)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND rows "\t{\"${name}\", STR_INIT(\"${bytes}\")},\n")
endforeach()
file(WRITE web_files.c
     "#include \"admin/dashboard.h\"\n\nconst struct web_file web_files[] = {\n${rows}\t{0},\n};\n")
