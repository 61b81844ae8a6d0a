from pathlib import Path

from spack.package import depends_on, license, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

CHECKOUT = Path(__file__).resolve().parents[4]


class Polygemm(CMakePackage):
    """One GEMM call over Kokkos views for matrix cores, in any number format."""

    # The recipe builds the repository that it came in.
    git = CHECKOUT.as_uri()

    license("Apache-2.0")
    version("main", branch="main")

    variant("cuda", default=False, description="Build the backend for NVIDIA's GPUs")
    variant(
        "cuda_arch",
        default="all",
        values=("all", "70", "75", "80", "86", "89", "90", "100", "103", "120"),
        multi=True,
        when="+cuda",
        description="The compute capabilities to build for",
    )
    variant("rocm", default=False, description="Build the backend for AMD's GPUs")
    variant("emulator", default=False, description="Build the emulator of AMD's waves")
    variant("cli", default=True, description="Build the polygemm command")
    variant("kokkos", default=True, description="Bring a Kokkos for the C++ headers")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("openblas", type="run")
    depends_on("kokkos@3.4:", when="+kokkos")
    depends_on("cuda@12.6:", when="+cuda")
    depends_on("hip@6.4: +rocm", when="+rocm")
    depends_on("llvm-amdgpu", when="+rocm", type="build")
    depends_on("boost@1.69: +context +pic", when="+emulator")
    depends_on("cli11", when="+cli")
    depends_on("fmt", when="+cli")
    depends_on("nlohmann-json", when="+cli")

    def cmake_args(self) -> list[str]:
        arguments = [
            self.define_from_variant("POLYGEMM_CUDA", "cuda"),
            self.define_from_variant("POLYGEMM_HIP", "rocm"),
            self.define_from_variant("POLYGEMM_EMULATOR", "emulator"),
            self.define_from_variant("POLYGEMM_CLI", "cli"),
            self.define("POLYGEMM_PYTHON_MODULE", False),
            self.define("POLYGEMM_TESTS", False),
        ]
        if self.spec.satisfies("+cuda"):
            arguments.append(self.define("CUDAToolkit_ROOT", self.spec["cuda"].prefix))
            arguments.append(self.define_from_variant("POLYGEMM_CUDA_ARCHITECTURES", "cuda_arch"))
        if self.spec.satisfies("+rocm"):
            compiler = self.spec["llvm-amdgpu"].prefix.bin.join("amdclang++")
            arguments.append(self.define("ROCM_PATH", self.spec["hip"].prefix))
            arguments.append(self.define("CMAKE_HIP_COMPILER", compiler))
        return arguments
