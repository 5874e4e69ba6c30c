# Defines lull::lull, lull::media, lull::models and lull::onnx, for find_package(lull).
if(NOT TARGET lull::lull)
  get_filename_component(_lull_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
  add_library(lull::lull SHARED IMPORTED)
  set_target_properties(lull::lull PROPERTIES
    IMPORTED_LOCATION "${_lull_prefix}/lib/liblull.so"
    IMPORTED_SONAME liblull.so
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_lull_prefix}/include"
    # The libraries need a newer C++ runtime than the linker may see, and lull/cxx has it.
    INTERFACE_LINK_OPTIONS "LINKER:-rpath,${_lull_prefix}/lib/lull/cxx;LINKER:--allow-shlib-undefined")
  foreach(_lull_part media models onnx)
    add_library(lull::${_lull_part} SHARED IMPORTED)
    set_target_properties(lull::${_lull_part} PROPERTIES
      IMPORTED_LOCATION "${_lull_prefix}/lib/liblull_${_lull_part}.so"
      IMPORTED_SONAME liblull_${_lull_part}.so
      INTERFACE_LINK_LIBRARIES lull::lull)
  endforeach()
  unset(_lull_part)
  unset(_lull_prefix)
endif()
