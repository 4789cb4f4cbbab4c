saccade_module(graph
  SOURCES
    evaluate.cpp
    expr.cpp
    expr_integer.cpp
    expr_walk.cpp
    graph.cpp
    interpreter.cpp
    quantisation.cpp
  USES saccade_core)
# Their loops run over all weights, and are too slow unless vectorised, in any kind of build.
set_source_files_properties(evaluate.cpp interpreter.cpp passes/filter_rounding.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

file(GLOB pass_sources CONFIGURE_DEPENDS analysis/*.cpp passes/*.cpp schedule/*.cpp)
saccade_module(passes SOURCES dump.cpp ${pass_sources} USES saccade_graph)
