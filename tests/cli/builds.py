"""Builds of one kernel that differ as their names say; see tests/plugins/builds.c."""

import shutil

SUITE = 'sweep { op = "swiglu", rows = 8, width = %s, kernels = { "mine" } }'


def build(ulpgate, words):
    return shutil.copy(ulpgate.plugins / "builds.so", ulpgate.folder / f"{words}.so")


def command(ulpgate, words, width="128"):
    return ["run", ulpgate.suite(SUITE % width), "--backend", "host", "--plugin", build(ulpgate, words)]
