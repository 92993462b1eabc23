import pytest

from nrd.core import native


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Sets CXX to a script."""

    def use(script):
        (file := tmp_path / "cxx").write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
        monkeypatch.setenv("CXX", str(file))
        monkeypatch.setenv("NRD_CACHE", str(tmp_path))

    return use


def test_a_compiler_without_openmp_still_builds(compiler, tmp_path):
    compiler('for flag; do [ "$flag" = -fopenmp ] && exit 1; done; exec c++ "$@"')  # as Apple's
    (source := tmp_path / "size.cpp").write_text('extern "C" int size() { return SIZE; }')
    library, threaded = native.compiled(source, {"SIZE": 7})
    assert library.size() == 7 and not threaded


def test_doctor_tries_the_compiler(compiler, nrd):
    compiler("echo 'error: not a constant' >&2; exit 1")
    assert "cannot build the fused kernel, so training is slower: error: not a" in nrd("doctor")
