"""Unpacks lull.tar.gz, and builds examples/client against it with the build environment hidden."""

import functools
import re
import shlex
import shutil
import tarfile
from pathlib import Path

from tests.clients.client import (
    EXAMPLE,
    ROOT,
    ClientTest,
    environment,
    output_of,
    run,
    system_compiler,
    system_tool,
    user_variables,
)

IN_NAMESPACE = ("unshare", "--map-root-user", "--mount")


@functools.cache
def can_hide() -> bool:
    if (
        system_tool("unshare")
        and run(*IN_NAMESPACE, "mount", "-t", "tmpfs", "", ROOT).returncode == 0
    ):
        return True
    print("This machine has no user namespaces, so the build environment stays in sight.")
    return False


class PackageTest(ClientTest):
    root: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        output_of(ROOT / "bazelw", "build", "//:package")
        with tarfile.open(ROOT / "bazel-bin/lull.tar.gz") as archive:
            archive.extractall(cls.scratch / "a folder", filter="data")
        cls.root = cls.scratch / "a folder/lull"
        shutil.copytree(EXAMPLE, cls.scratch / "client", symlinks=True)

    def run_with(self, tools: list[Path], *command: str | Path) -> str:
        """Runs a command that sees neither checkout nor cache, unless one of its tools is there."""
        cache = environment().parent
        if can_hide() and not any(tool.is_relative_to(cache) for tool in tools):
            hide = 'mount -t tmpfs "" "$1" && mount -t tmpfs "" "$2" && shift 2 && exec "$@"'
            command = (*IN_NAMESPACE, "sh", "-c", hide, "sh", cache, ROOT, *command)
        return output_of(*command, cwd=self.scratch, env=user_variables())

    def compiler(self) -> Path:
        return system_compiler() or environment() / "bin/x86_64-conda-linux-gnu-g++"

    def files(self) -> list[Path]:
        return [path for path in self.root.rglob("*") if not path.is_dir()]

    def assert_trains(self, program: Path) -> None:
        self.assert_trained(self.run_with([], program))
        libraries = self.run_with([], "ldd", program)
        self.assertNotIn(str(environment()), libraries)
        self.assertRegex(libraries, r"liblull_hwy\S+ => " + re.escape(str(self.root)))
        self.assertNotRegex(libraries, "models|curl|pcre|media|png")

    def assert_generates(self, program: Path) -> None:
        self.assertEqual(self.run_with([], program), "5 tokens")
        self.assertNotIn(str(environment()), self.run_with([], "ldd", program))

    def test_is_under_130_mb(self) -> None:
        self.assertLess(sum(path.stat().st_size for path in self.files()), 130e6)

    def test_names_no_path_of_the_build(self) -> None:
        for path in self.files():
            self.assertFalse(path.is_symlink(), path)
            content = path.read_bytes()
            mentions = re.findall(re.escape(bytes(environment().parent)) + rb"[^\0\n]*", content)
            # A source location may name one of the compiler's headers, which is never opened.
            self.assertEqual([m for m in mentions if b"/include/c++/" not in m], [], path)
            if content.startswith(b"\x7fELF"):
                search = output_of(environment() / "bin/patchelf", "--print-rpath", path)
                self.assertRegex(search, r"^(\$ORIGIN[^:]*:?)*$", path)

    def test_has_the_licences(self) -> None:
        names = {path.parent.name.split("-")[0] for path in self.root.glob("share/licenses/*/*")}
        expected = {"dlpack", "gcc", "libabseil", "libhwy", "libzlib", "lull", "tbb"}
        self.assertLessEqual(
            expected
            | {
                "xbyak",
                "libcurl",
                "openssl",
                "pcre2",
                "nlohmann_json",
                "libpng",
                "libjpeg",
                "freetype",
                "font",
            },
            names,
        )

    def test_trains_with_pkg_config(self) -> None:
        pinned = environment() / "bin/pkg-config"
        for tool in {system_tool("pkg-config") or pinned, pinned}:
            search = f"PKG_CONFIG_PATH={self.root}/lib/pkgconfig"
            programs = {
                "lull": "train",
                "lull-models": "generate",
                "lull-onnx": "exchange",
                "lull-media": "draw",
            }
            for name, program in programs.items():
                options = self.run_with([tool], "env", search, tool, "--cflags", "--libs", name)
                command = self.compiler(), f"client/{program}.cc", *shlex.split(options)
                self.run_with([self.compiler()], *command, "-o", program)
            self.assert_trains(self.scratch / "train")
            self.assert_generates(self.scratch / "generate")
            self.assertEqual(self.run_with([], self.scratch / "exchange"), "18")
            self.assertEqual(self.run_with([], self.scratch / "draw"), "(400, 640, 3)")

    def test_trains_with_cmake(self) -> None:
        cmake = system_tool("cmake") or environment() / "bin/cmake"
        make = system_tool("make") or environment() / "bin/ninja"
        tools = [cmake, make, self.compiler()]
        self.run_with(
            tools,
            *(cmake, "-S", "client", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.root}"),
            *("-G", "Ninja" if make.name == "ninja" else "Unix Makefiles"),
            *(f"-DCMAKE_MAKE_PROGRAM={make}", f"-DCMAKE_CXX_COMPILER={self.compiler()}"),
        )
        self.run_with(tools, cmake, "--build", "build")
        self.assert_trains(self.scratch / "build/train")
        self.assert_generates(self.scratch / "build/generate")
        self.assertEqual(self.run_with([], self.scratch / "build/exchange"), "18")
        self.assertEqual(self.run_with([], self.scratch / "build/draw"), "(400, 640, 3)")

    def test_cmake_and_pkg_config_know_the_modules_version(self) -> None:
        (version,) = re.findall(r'(?m)^ +version = "(.*)"', (ROOT / "MODULE.bazel").read_text())
        self.assertIn(f"Version: {version}\n", (self.root / "lib/pkgconfig/lull.pc").read_text())
        project = self.scratch / "versions"
        project.mkdir()
        cmake = system_tool("cmake") or environment() / "bin/cmake"
        make = system_tool("make") or environment() / "bin/ninja"
        for request, found in [
            (f"{version} EXACT", True),
            (version.rpartition(".")[0], True),
            ("0.0...99", True),
            (f"0.0...<{version}", False),
            ("0.0", False),
            ("99", False),
        ]:
            (project / "CMakeLists.txt").write_text(
                "cmake_minimum_required(VERSION 3.19)\nproject(versions NONE)\n"
                f"find_package(lull {request} REQUIRED)\n"
            )
            done = run(
                *(cmake, "-S", project, "-B", project / "build"),
                *("-G", "Ninja" if make.name == "ninja" else "Unix Makefiles"),
                *(f"-DCMAKE_MAKE_PROGRAM={make}", f"-DCMAKE_PREFIX_PATH={self.root}"),
            )
            self.assertEqual(done.returncode == 0, found, request + done.stderr)

    def test_the_repl_uses_the_cling_on_path(self) -> None:
        script = self.scratch / "script"
        script.write_text("Tensor x = ones({300, 300});\nmean(matmul(x, x)) * 7\n")
        variables = user_variables()
        variables["PATH"] = f"{environment()}/bin:{variables['PATH']}"
        self.assertIn("2100", output_of(self.root / "bin/lull-repl", script, env=variables))

    def test_the_repl_says_how_to_get_cling(self) -> None:
        tools = self.scratch / "no cling"
        tools.mkdir()
        for name in "bash", "dirname", "readlink":
            (tools / name).symlink_to(str(system_tool(name)))
        done = run(self.root / "bin/lull-repl", env={"PATH": str(tools)})
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("conda-forge cling", done.stderr)
