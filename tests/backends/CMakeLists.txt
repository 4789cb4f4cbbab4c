if(SACCADE_CPU)
  find_package(TBB REQUIRED COMPONENTS tbb)
  saccade_test(winograd SOURCES winograd_test.cpp USES saccade_cpu TBB::tbb)
endif()
