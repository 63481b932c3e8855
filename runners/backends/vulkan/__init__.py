"""The `vulkan` backend: WGSL compute shaders, run through wgpu."""
