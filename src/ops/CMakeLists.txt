find_package(hwy REQUIRED)

saccade_module(ops
  SOURCES
    detect/detect.cpp
    detect/scan.cpp
    kernels.cpp
    nms/api.cpp
    nms/candidates.cpp
    nms/cpu.cpp
    nms/cuda.cpp
    nms/greedy.cpp
    paf/api.cpp
    paf/cpu.cpp
    paf/cuda.cpp
    paf/filters.cpp
    paf/known_limbs.cpp
    paf/pairs.cpp
    paf/scan.cpp
    preprocess/cpu.cpp
    preprocess/cuda.cpp
    preprocess/frame.cpp
    preprocess/place.cpp
    preprocess/preprocess.cpp
    preprocess/upload.cpp
    resize/cpu.cpp
    resize/cuda.cpp
    resize/resize.cpp
    resize/rows.cpp
  USES saccade_core saccade_gpu hwy::hwy hwy::hwy_contrib)
# Highway includes these once for each instruction set.
set_source_files_properties(detect/scan.cpp nms/candidates.cpp nms/greedy.cpp paf/pairs.cpp paf/scan.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# So with these, whose plain loops the compiler must also vectorise, in any kind of build.
set_source_files_properties(preprocess/cpu.cpp resize/rows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -O3)
# The CPU forms must round as the kernels do.
target_compile_options(saccade_ops PRIVATE -ffp-contract=off -fno-math-errno)
saccade_embed(saccade_ops ops_kernel_files
  ../../include/saccade/resampling.hpp
  ../core/resampling.hpp
  portable.hpp
  detect/detect.cuh
  detect/head.hpp
  nms/arguments.hpp
  nms/chunk.cuh
  nms/nms.cuh
  nms/problem.hpp
  nms/rows.cuh
  nms/sort.cuh
  paf/arguments.hpp
  paf/limbs.hpp
  paf/paf.cuh
  paf/peaks.hpp
  paf/people.hpp
  paf/plane.hpp
  paf/problem.hpp
  preprocess/preprocess.cuh
  preprocess/sampling.hpp
  resize/axis.cuh
  resize/double.cuh
  resize/pass.hpp
  resize/plane.cuh
  resize/tabulate.cuh
  resize/vector.cuh)
