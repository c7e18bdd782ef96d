scaleloom_add_executable(sl-own-packer micro_kernel/own_packer.c LINK ScaleloomRuntime m)
