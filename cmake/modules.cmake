include(GoogleTest)

# Settings that every target of ours shares.
add_library(saccade_settings INTERFACE)
target_include_directories(saccade_settings INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(saccade_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers)

# saccade_module(NAME [SOURCES file...] [USES target...]) makes the static library saccade_NAME, by default of all the
# sources under the calling folder.
function(saccade_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB_RECURSE ARG_SOURCES RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(saccade_${name} STATIC ${ARG_SOURCES})
  target_include_directories(saccade_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(saccade_${name} PUBLIC saccade_settings fmt::fmt ${ARG_USES})
  set_property(GLOBAL APPEND PROPERTY SACCADE_MODULES saccade_${name})
endfunction()

# saccade_test(NAME [GPU|EMULATED] SOURCES file... [USES target...]) makes the GoogleTest program NAME_test.
# EMULATED runs it on tests/emulator, under the label `emulated`. GPU runs it there too, and on the real GPU under the
# label `gpu`, case by case so that each skip shows.
function(saccade_test name)
  cmake_parse_arguments(ARG "GPU;EMULATED" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main GTest::gmock ${ARG_USES})
  if(ARG_GPU)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST TEST_PREFIX ${name}. PROPERTIES LABELS gpu)
  elseif(NOT ARG_EMULATED)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
  if((ARG_GPU OR ARG_EMULATED) AND TARGET emulator)
    add_dependencies(${name}_test emulator)
    add_test(NAME ${name}.emulated COMMAND ${PROJECT_BINARY_DIR}/emulator/run $<TARGET_FILE:${name}_test>)
    set_tests_properties(${name}.emulated PROPERTIES LABELS emulated)
  endif()
endfunction()

# saccade_preloaded(NAME) makes libNAME.so of NAME.cpp, at the top of the build folder, for a test's LD_PRELOAD.
function(saccade_preloaded name)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE saccade_settings ${CMAKE_DL_LIBS})
  # The sanitizers' symbolizer inherits LD_PRELOAD, and lacks their runtime.
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# saccade_embed(TARGET FUNCTION file...) compiles the files' bytes into TARGET as the definition of
#   std::span<const saccade::EmbeddedFile> FUNCTION();    (see core/embedded.hpp)
# Each is named by its path as given, relative to the calling folder.
function(saccade_embed target function)
  string(MAKE_C_IDENTIFIER ${function} stem)
  set(assembly "")
  set(declarations "")
  set(entries "")
  set(paths "")
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file OUTPUT_VARIABLE path)
    string(MAKE_C_IDENTIFIER "${stem}_${file}" symbol)
    string(APPEND assembly "${symbol}: .incbin \"${path}\"\n${symbol}_end: .byte 0\n")
    string(APPEND declarations
      "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}[], ${symbol}_end[];\n")
    string(APPEND entries "      {\"${file}\", {${symbol}, ${symbol}_end}},\n")
    list(APPEND paths ${path})
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cpp)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in ${source} @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}" SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()

# saccade_wheel_folder(VARIABLE PACKAGE) finds where a wheel is installed, without importing it.
function(saccade_wheel_folder variable package)
  execute_process(
    COMMAND ${SACCADE_PYTHON} -c
      "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${SACCADE_PYTHON} lacks the ${package} package: run `make`, or set SACCADE_PYTHON")
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

# saccade_install_runtime(DESTINATION folder [install's other options...]) installs the libraries that the build took
# from a wheel, and their licences.
function(saccade_install_runtime)
  get_property(files GLOBAL PROPERTY SACCADE_RUNTIME_FILES)
  install(FILES ${files} ${ARGN})
endfunction()
