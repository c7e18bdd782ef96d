# The copy of ggml inside llama.cpp builds only as part of another project.
cmake_minimum_required(VERSION 3.25)
project(GgmlPeer C CXX)
add_subdirectory(${GGML_SOURCE} ggml)
