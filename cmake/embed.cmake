# Files become a C table of their names and bytes. Included, this defines the function that adds
# that step; run, it is the step.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  # `header` declares `table`, an array of `struct type`. The other arguments are globs.
  function(stoker_embed target header type table)
    file(GLOB files CONFIGURE_DEPENDS ${ARGN})
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
    add_custom_command(
      OUTPUT ${table}.c
      COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DHEADER=${header} -DTYPE=${type}
              -DTABLE=${table} -P ${script}
      DEPENDS ${files} ${script}
      VERBATIM)
    target_sources(${target} PRIVATE ${CMAKE_BINARY_DIR}/${table}.c)
  endfunction()
  return()
endif()

foreach(file ${FILES})
  get_filename_component(name ${file} NAME)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND rows "\t{\"${name}\", STR_INIT(\"${bytes}\")},\n")
endforeach()
file(WRITE ${TABLE}.c
     "#include \"${HEADER}\"\n\nconst struct ${TYPE} ${TABLE}[] = {\n${rows}\t{0},\n};\n")
