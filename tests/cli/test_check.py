"""`check`, and saved inputs in a suite, on tensors that NumPy computed."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

BF16 = ml_dtypes.bfloat16


def bf16(x):
    return np.asarray(x, np.float32).astype(BF16)


def rms_norm(eps=1e-6, rounds=False, shape=(2, 6, 300)):
    random = np.random.default_rng(0)
    x, weight = bf16(random.normal(size=shape) / 100), bf16(1 + random.normal(size=shape[-1]) / 4)
    wide = x.astype(np.float32)
    normed = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + np.float32(eps))
    return {"x": x, "weight": weight, "y": bf16((bf16(normed) if rounds else normed).astype(np.float32) * weight)}


@pytest.fixture
def saved(ulpgate):
    def save(tensors, **metadata):
        save_file(tensors, ulpgate.folder / "t.safetensors", metadata or None)
        return "t.safetensors"

    return save


def test_only_what_was_saved_is_judged(ulpgate, saved):
    (result,) = ulpgate.results("check", "rms_norm", saved(rms_norm()), "-o", "run.h5")
    assert result["id"] == "rms_norm/bf16/rows=12,hidden=300/file:t.safetensors/saved"
    assert (result["verdict"], [output["tensor"] for output in result["outputs"]]) == ("pass", ["y"])
    assert ulpgate.results("report", "run.h5") == [result]


def test_params_come_from_flags_then_metadata(ulpgate, saved):
    ulpgate("check", "rms_norm", saved(rms_norm(eps=1e-5)), status=1)
    ulpgate("check", "rms_norm", saved(rms_norm(eps=1e-5), eps="1e-5"))
    ulpgate("check", "rms_norm", saved(rms_norm(eps=1e-5), eps="1e-3"), "--set", "eps=1e-5")


def test_a_stricter_contract_names_the_one_that_is_met(ulpgate, saved):
    file = saved(rms_norm(rounds=True))
    ulpgate("check", "rms_norm", file)
    assert "admit it: llama" in ulpgate("check", "rms_norm", file, "--contract", "f32", status=1).stdout
    assert "did you mean 'llama'" in ulpgate("check", "rms_norm", file, "--contract", "lama", status=2).stderr


def test_one_wrong_element_fails(ulpgate, saved):
    tensors = rms_norm()
    tensors["y"][1, 2, 299] *= BF16(1.03)
    assert "worst: y[8, 299] stored" in ulpgate("check", "rms_norm", saved(tensors), status=1).stdout


def test_an_output_counts_as_stored_in_the_narrower_type(ulpgate, saved):
    logits, target = np.array([[1, 2, 4.5]], np.float32), np.array([1], np.int32)
    loss = np.log(np.exp(logits).sum()) - 2
    inputs = {"logits": logits, "target": target}
    ulpgate("check", "cross_entropy", saved(inputs | {"loss": bf16(loss)}))
    ulpgate("check", "cross_entropy", saved(inputs | {"loss": bf16(loss).astype(np.float32)}), status=1)
    tensors = rms_norm()
    ulpgate("check", "rms_norm", saved(tensors | {"y": tensors["y"].astype(np.float32)}), "--contract", "f32")


def test_bad_files_exit_2(ulpgate, saved):
    inputs = {name: tensor for name, tensor in rms_norm().items() if name != "y"}
    assert "no output" in ulpgate("check", "rms_norm", saved(inputs), status=2).stderr
    assert "absent.safetensors" in ulpgate("check", "rms_norm", "absent.safetensors", status=2).stderr
    bad = {"logits": np.zeros((1, 3), np.float32), "target": np.array([3]), "loss": np.array(1, np.float32)}
    assert "target[0] is 3" in ulpgate("check", "cross_entropy", saved(bad), status=2).stderr


def test_a_suite_runs_kernels_on_saved_inputs(ulpgate, saved):
    tensors = rms_norm()
    file = saved(tensors | {"d_y": tensors["y"]}, eps="1e-5")
    suite = ulpgate.suite(f'sweep {{ op = "rms_norm", inputs = file("{file}"), kernels = "portable" }}')
    (result,) = ulpgate.results("run", suite, "--no-timing")
    assert result["id"] == "rms_norm/bf16/rows=12,hidden=300,eps=1e-05/file:t.safetensors/portable"
    assert result["verdict"] == "pass"


def test_resume_refuses_saved_inputs_that_have_changed(ulpgate, saved):
    tensors = rms_norm()
    file = saved(tensors | {"d_y": tensors["y"]})
    suite = ulpgate.suite(f'sweep {{ op = "rms_norm", inputs = file("{file}"), kernels = "portable" }}')
    run = ["run", suite, "--no-timing", "-o", "run.h5"]
    first = ulpgate.results(*run)
    assert ulpgate.results(*run, "--resume") == first
    saved(tensors | {"d_y": tensors["x"]})
    assert "a file of inputs that the suite names has changed" in ulpgate(*run, "--resume", status=2).stderr
    assert ulpgate.results("report", "run.h5") == first
