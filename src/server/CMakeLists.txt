# The protocol alone, which the fuzzer links.
saccade_module(kserve SOURCES kserve_reply.cpp kserve_request.cpp USES saccade_core nlohmann_json::nlohmann_json)

if(SACCADE_VIDEO)
  saccade_module(server
    SOURCES http.cpp linger.cpp metrics.cpp picture_service.cpp served_model.cpp server.cpp tensor_batcher.cpp
      token.cpp
    USES saccade_kserve saccade_pipeline)
  # Only its header: the library is loaded on first use.
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(MICROHTTPD REQUIRED libmicrohttpd>=0.9.73)
  target_include_directories(saccade_server SYSTEM PRIVATE ${MICROHTTPD_INCLUDE_DIRS})
  set_source_files_properties(server.cpp PROPERTIES COMPILE_DEFINITIONS SACCADE_VERSION="${PROJECT_VERSION}")
else()
  saccade_module(server SOURCES without_server.cpp USES saccade_pipeline)
endif()
