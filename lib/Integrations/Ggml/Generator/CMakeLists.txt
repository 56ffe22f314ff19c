# `make ggml` builds this, and then ../Plugin, which is a project of its own for any target.
epifuse_program(epifuse-ggml-kernels SOURCES Main.cpp Programs.cpp LINK EpifuseRuntime)
