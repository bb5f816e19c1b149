"""Files as people have them give the clean form's result, or a message that names the cause."""

import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from test_check import BF16, rms_norm


def judged(ulpgate, op, file, *options):
    (result,) = ulpgate.results("check", op, file, *options)
    return result["params"], result["verdict"], result["inputs_digest"], [o | {"digest": ""} for o in result["outputs"]]


def clean(ulpgate, op, tensors, *options):
    save_file(tensors, ulpgate.folder / "clean.safetensors")
    return judged(ulpgate, op, "clean.safetensors", *options)


def npz(ulpgate, tensors, save=np.savez):
    save(ulpgate.folder / "étape 100.npz", **tensors)
    return "étape 100.npz"


def cross_entropy():
    logits = np.random.default_rng(0).normal(size=(2, 3, 4, 7)).astype(np.float32)
    target = np.arange(24).reshape(2, 3, 4) % 7
    wide = logits.astype(np.float64)
    losses = np.log(np.exp(wide).sum(-1)) - np.take_along_axis(wide, target[..., None], -1)[..., 0]
    return {"logits": logits, "target": target, "loss": np.array(losses.sum(), np.float32)}


def each(change):
    return lambda tensors: {name: change(tensor) for name, tensor in tensors.items()}


FORMS = {
    "plain": dict,
    "by columns": each(np.asfortranarray),
    "big-endian": each(lambda t: t.astype(t.dtype.newbyteorder(">"))),
    "i32": lambda t: t | {"target": t["target"].astype(np.int32)},
    "u16": lambda t: t | {"target": t["target"].astype(np.uint16)},
    "flat": lambda t: {"logits": t["logits"].reshape(24, 7), "target": t["target"].ravel(), "loss": t["loss"][None]},
    "python's float": lambda t: t | {"loss": float(t["loss"])},
    "spare keys": lambda t: t | {"notes": {"a": 1}, "z": 1j, "table": np.zeros(2, "f4,i4"), "none": np.zeros((0, 3))},
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_npz_gives_what_safetensors_gives(ulpgate, save):
    wanted = clean(ulpgate, "cross_entropy", cross_entropy(), "--set", "reduction=sum")
    for name, form in FORMS.items():
        file = npz(ulpgate, form(cross_entropy()) | {"reduction": "sum"}, save)
        assert judged(ulpgate, "cross_entropy", file) == wanted, name


def test_a_npz_may_be_in_the_format_for_large_archives(ulpgate, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    file = npz(ulpgate, rms_norm())
    assert b"PK\6\6" in (ulpgate.folder / file).read_bytes()
    assert judged(ulpgate, "rms_norm", file) == clean(ulpgate, "rms_norm", rms_norm())


def test_a_scalar_under_a_params_name_sets_it(ulpgate):
    tensors = rms_norm(eps=1e-5)
    wanted = clean(ulpgate, "rms_norm", tensors, "--set", "eps=1e-5")
    assert judged(ulpgate, "rms_norm", npz(ulpgate, tensors | {"eps": 1e-5})) == wanted
    assert clean(ulpgate, "rms_norm", tensors | {"eps": np.array([1e-5], np.float32)}) == wanted
    assert judged(ulpgate, "rms_norm", npz(ulpgate, tensors | {"eps": 1.0}), "--set", "eps=1e-5") == wanted


def test_a_suite_takes_its_inputs_from_a_npz(ulpgate):
    file = npz(ulpgate, rms_norm() | {"d_y": rms_norm()["y"]})
    suite = ulpgate.suite(f'sweep {{ op = "rms_norm", inputs = file("{file}"), kernels = "portable" }}', "ma série.lua")
    assert [r["verdict"] for r in ulpgate.results("run", suite, "--no-timing", "-o", "résultat 1.h5")] == ["pass"]


def test_safetensors_from_a_writer_that_neither_pads_nor_sorts(ulpgate):
    header, data = {"__metadata__": None}, b""
    for name, tensor in rms_norm().items():
        data += b"gap"
        place = [len(data), len(data) + tensor.nbytes]
        header = {name: {"shape": tensor.shape, "data_offsets": place, "dtype": "BF16", "crc": 0}} | header
        data += tensor.tobytes()
    header["empty"] = {"shape": [0], "data_offsets": [9, 9], "dtype": "F32"}
    text = json.dumps(header, indent=1).encode()
    (ulpgate.folder / "dump.bin").write_bytes(struct.pack("<Q", len(text)) + text + data)
    assert judged(ulpgate, "rms_norm", "dump.bin") == clean(ulpgate, "rms_norm", rms_norm())


def test_what_is_ambiguous_or_damaged_is_refused(ulpgate):
    def refusal(file):
        return ulpgate("check", "rms_norm", file, status=2).stderr

    tensors = rms_norm()
    ones = np.ones(300, BF16)
    assert "may be the bits of floats" in refusal(npz(ulpgate, tensors | {"weight": ones.view(np.uint16)}))
    assert "which 8-bit" in refusal(npz(ulpgate, tensors | {"weight": ones.astype(ml_dtypes.float8_e4m3fn)}))
    assert "its dtype, |O, is not supported" in refusal(npz(ulpgate, tensors | {"y": None}))
    assert "no output to judge" in refusal(npz(ulpgate, {"x": tensors["x"], "weight": ones, "out": tensors["y"]}))
    assert "an input is missing" in refusal(npz(ulpgate, {}))
    path = ulpgate.folder / npz(ulpgate, tensors)
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    assert "cut short" in refusal(path)
    path.write_bytes(whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:])
    assert "array 'x': it is damaged: its checksum is wrong" in refusal(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80")
    assert "as from torch.save" in refusal(path)


def test_map_gives_other_keys_their_names(ulpgate):
    tensors = rms_norm(eps=1e-5)
    wanted = clean(ulpgate, "rms_norm", tensors, "--set", "eps=1e-5")
    theirs = {"y": tensors["x"], "norm.weight": tensors["weight"], "x": tensors["y"], "weight": tensors["x"]}
    maps = ["--map", "x=y", "--map=weight=norm.weight", "--map", "y=x", "--map", "eps=epsilon"]
    assert judged(ulpgate, "rms_norm", npz(ulpgate, theirs | {"epsilon": 1e-5}), *maps) == wanted
    save_file(theirs, ulpgate.folder / "t.safetensors", {"epsilon": "1e-5", "eps": "1"})
    assert judged(ulpgate, "rms_norm", "t.safetensors", *maps) == wanted

    theirs["x"][1, 2, 299] *= BF16(1.03)
    ulpgate("check", "rms_norm", npz(ulpgate, theirs | {"epsilon": 1e-5}), *maps, "-o", "run.h5", status=1)
    assert "y[8, 299]" in ulpgate("explain", "run.h5", "rms_norm/*", status=(0, 1)).stdout


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (["y"], "--map takes NAME=KEY, not 'y'"),
        (["output=y"], "the op's name first: --map y=output"),
        (["wieght=w"], "did you mean 'weight'?"),
        (["y=outptu"], "there is no key 'outptu'; did you mean 'output'?"),
        (["y=output", "y=x"], "--map gives y twice"),
        (["y=output", "eps=output"], "eps is a param, and 'output' is not one number"),
    ],
)
def test_a_bad_map_is_refused(ulpgate, maps, message):
    tensors = rms_norm()
    tensors["output"] = tensors.pop("y")
    options = [f"--map={pair}" for pair in maps]
    assert message in ulpgate("check", "rms_norm", npz(ulpgate, tensors), *options, status=2).stderr


def test_a_dtype_has_the_same_names_wherever_it_is_given(ulpgate):
    def ids(dtype, codes):
        text = f'sweep {{ op = "adamw", dtype = "{dtype}", n = 8, master_weights = true, grad_dtype = "{dtype}" }}'
        text += f'sweep {{ op = "mxfp8_quantize", rows = 32, cols = 32, format = "{codes}" }}'
        return ulpgate("list", "cases", ulpgate.suite(text), "--backend", "host").stdout

    assert ids("F32", "E5M2") == ids("torch.float32", "torch.float8_e5m2") == ids("f32", "e5m2")
