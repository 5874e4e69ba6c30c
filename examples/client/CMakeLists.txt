# Uses the unpacked package: cmake -B build -DCMAKE_PREFIX_PATH=/path/to/lull
cmake_minimum_required(VERSION 3.16)
project(client CXX)

find_package(lull REQUIRED)
add_executable(train train.cc)
target_link_libraries(train PRIVATE lull::lull)
add_executable(generate generate.cc)
target_link_libraries(generate PRIVATE lull::models)
add_executable(exchange exchange.cc)
target_link_libraries(exchange PRIVATE lull::onnx)
add_executable(draw draw.cc)
target_link_libraries(draw PRIVATE lull::media)
