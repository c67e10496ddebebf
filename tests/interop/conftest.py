"""Fixtures for the tests against llama.cpp. `make interop` sets BUILD and LLAMA_CPP."""

import pytest
from ggml import Ggml
from programs import LLAMA_CPP, run


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sample(in_empty_folder):
    run("sample-model", "--imatrix", "imatrix.gguf", "in.gguf")


@pytest.fixture(scope="session")
def ggml():
    return Ggml(LLAMA_CPP / "lib/libggml-base.so")
