find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Freetype REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_file(SACCADE_FONT DejaVuSans.ttf REQUIRED
  PATHS /usr/share/fonts PATH_SUFFIXES truetype/dejavu dejavu-sans-fonts dejavu TTF
  DOC "The TrueType font of drawn labels, compiled into the library")

file(GLOB drawing RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS drawing/*.cpp)
saccade_module(media
  SOURCES
    convert.cpp
    ${drawing}
    formats.cpp
    kernels.cpp
    picture_reader.cpp
    pictures/image_file.cpp
    pictures/jpeg.cpp
    pictures/jpeg_scan.cpp
    pictures/jpeg_steps.cpp
    pictures/jpeg_walk.cpp
    pictures/orientation.cpp
    pictures/png.cpp
    pictures/samples.cpp
    upright.cpp
    video/names.cpp
    video/secrets.cpp
    video/video.cpp
  USES saccade_core saccade_gpu saccade_ops JPEG::JPEG PNG::PNG Freetype::Freetype ${EXIF_LIBRARY} ${CMAKE_DL_LIBS})
target_compile_options(saccade_media PRIVATE -fno-math-errno)
# Their loops run for each code or pixel, in any kind of build.
set_source_files_properties(drawing/canvas.cpp drawing/mask.cpp pictures/jpeg_steps.cpp pictures/jpeg_walk.cpp
  PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O3)
saccade_embed(saccade_media saccade_font_files ${SACCADE_FONT})
saccade_embed(saccade_media media_kernel_files
  drawing/paint.cuh drawing/paint_arguments.hpp drawing/patch.hpp hdr.hpp upright.cuh upright_arguments.hpp walk.hpp)

if(SACCADE_CUDA)
  # Only its header, from the toolkit or from NVIDIA's wheel: the library is loaded on first use.
  saccade_wheel_folder(wheel onnx)
  find_path(SACCADE_NVJPEG_INCLUDE nvjpeg.h NO_DEFAULT_PATH
    PATHS ${CUDAToolkit_INCLUDE_DIRS} ${wheel}/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/include)
endif()
if(SACCADE_CUDA AND SACCADE_NVJPEG_INCLUDE)
  find_path(SACCADE_NVJPEG_LIBRARIES libnvjpeg.so.${CUDAToolkit_VERSION_MAJOR} NO_DEFAULT_PATH
    PATHS ${CUDAToolkit_LIBRARY_DIR} ${SACCADE_NVJPEG_INCLUDE}/../lib)
  set(nvjpeg_source pictures/nvjpeg.cpp)
  set(folders ${SACCADE_NVJPEG_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
  list(TRANSFORM folders PREPEND -isystem)
  set_source_files_properties(${nvjpeg_source} PROPERTIES COMPILE_OPTIONS "${folders}"
    COMPILE_DEFINITIONS SACCADE_NVJPEG_LIBRARIES="${SACCADE_NVJPEG_LIBRARIES}")
else()
  set(nvjpeg_source pictures/without_nvjpeg.cpp)
endif()
target_sources(saccade_media PRIVATE ${nvjpeg_source})
set_source_files_properties(${nvjpeg_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(SACCADE_VIDEO)
  # Only their headers: the libraries are loaded on first use.
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(VIDEO REQUIRED
    libavformat>=59.27 libavcodec libavdevice libavutil libswresample libswscale sdl2 libmicrohttpd>=0.9.71
    libheif>=1.13 libtiff-4>=4.5 libwebpdemux)
  target_include_directories(saccade_media SYSTEM PRIVATE ${VIDEO_INCLUDE_DIRS})
  target_sources(saccade_media PRIVATE
    display/display.cpp
    display/listen_address.cpp
    display/preview_page.cpp
    display/window.cpp
    pictures/bmp.cpp
    pictures/heif.cpp
    pictures/tiff.cpp
    pictures/webp.cpp
    video/audio_track.cpp
    video/clock.cpp
    video/complaints.cpp
    video/cuda_context.cpp
    video/decoder.cpp
    video/demuxer.cpp
    video/encoder.cpp
    video/ffmpeg.cpp
    video/file_soundtrack.cpp
    video/frame_index.cpp
    video/frame_maker.cpp
    video/handover.cpp
    video/muxer.cpp
    video/nvdec.cpp
    video/packets.cpp
    video/reader.cpp
    video/scaler.cpp
    video/soundtrack.cpp
    video/split_decoder.cpp
    video/timeline.cpp
    video/writer.cpp)
else()
  target_sources(saccade_media PRIVATE pictures/without_formats.cpp without_video.cpp)
endif()
