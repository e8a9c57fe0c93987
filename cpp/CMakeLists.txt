cmake_minimum_required(VERSION 3.24)
project(yolo_edu_detect LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(MSVC)
  add_compile_options(/W4 /utf-8 /DNOMINMAX)
else()
  add_compile_options(-Wall -Wextra)
endif()

find_package(OpenCV REQUIRED COMPONENTS core imgproc imgcodecs)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

# Everything but the network. Each backend adds one file, which defines load_model.
add_library(detector OBJECT src/main.cpp src/model.cpp src/tiling.cpp src/detector.cpp src/scale_search.cpp
                            src/images.cpp src/drawing.cpp)
target_link_libraries(detector PUBLIC ${OpenCV_LIBS} nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11)

find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME NAMES onnxruntime_conda onnxruntime REQUIRED)
add_executable(detect-onnx src/onnx_model.cpp)
target_include_directories(detect-onnx SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
target_link_libraries(detect-onnx PRIVATE detector ${ONNXRUNTIME})

# Not find_package(Torch): with PyPI's Linux wheel, that demands the CUDA toolkit.
set(TORCH_FOLDER "" CACHE PATH "Python's torch package, or an unpacked libtorch. Leave empty for no detect-torch")
if(TORCH_FOLDER)
  find_library(TORCH_CPU torch_cpu PATHS ${TORCH_FOLDER}/lib NO_DEFAULT_PATH REQUIRED)
  find_library(C10 c10 PATHS ${TORCH_FOLDER}/lib NO_DEFAULT_PATH REQUIRED)
  add_executable(detect-torch src/torch_model.cpp)
  target_include_directories(detect-torch SYSTEM PRIVATE ${TORCH_FOLDER}/include)
  target_link_libraries(detect-torch PRIVATE detector ${TORCH_CPU} ${C10})
endif()
