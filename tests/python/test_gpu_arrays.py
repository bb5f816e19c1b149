"""Arrays on a GPU. Each framework's tests are skipped if it is absent or sees no GPU."""

import os

import numpy as np
import pytest
import ulpgate
from samples import Foreign, digests, numpy_rms_norm, torch_rms_norm, train

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the memory
DTYPES = ["float32", "float16", "bfloat16"]
STALL_CYCLES = 500_000_000  # holds a stream back, so that a copy which does not wait for it reads stale data


def framework(name, sees_gpu):
    @pytest.fixture(scope="module", name=name)
    def fixture():
        module = pytest.importorskip(name)
        if not sees_gpu(module):
            pytest.skip(f"{name} sees no GPU")
        return module

    return fixture


torch_fixture = framework("torch", lambda torch: torch.cuda.is_available())
cupy_fixture = framework("cupy", lambda cupy: cupy.cuda.is_available())
jax_fixture = framework("jax", lambda jax: jax.default_backend() == "gpu")


def on_host(dtype):
    return numpy_rms_norm(pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)


def assert_as_on_host(arrays, host, **params):
    result = ulpgate.assert_within_budget("rms_norm", **arrays, **params)
    assert digests(result) == digests(ulpgate.check("rms_norm", **host, **params))


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch(torch, dtype):
    tensors = torch_rms_norm(getattr(torch, dtype), "cuda")
    host = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
    assert_as_on_host(tensors, host, eps=1e-5)
    strided = {name: t.transpose(0, -1).contiguous().transpose(0, -1) for name, t in tensors.items()}
    assert_as_on_host(strided | {"x": torch._neg_view(-tensors["x"]), "y": host["y"].pin_memory()}, host, eps=1e-5)


def test_torch_on_a_side_stream(torch):
    tensors = {name: torch.from_numpy(array).cuda() for name, array in on_host("float32").items()}
    late = torch.zeros_like(tensors["y"])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(STALL_CYCLES)
        late.copy_(tensors["y"])
    assert_as_on_host(tensors | {"y": late}, on_host("float32"))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_capture(torch, dtype, tmp_path, command):
    with ulpgate.capture(tmp_path) as files:
        captured = train(getattr(torch, dtype), "cuda")
    assert all(map(torch.equal, captured, train(getattr(torch, dtype), "cuda")))
    assert len(files) == 6
    for path in files:
        op = path.stem.split("-")[0]
        assert ("d_x (" if op == "rms_norm" else "d_logits (") in command("check", op, path)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cupy(cupy, dtype):
    host = on_host(dtype)
    assert_as_on_host({name: cupy.asarray(array) for name, array in host.items()}, host)
    assert_as_on_host({name: cupy.asarray(array[..., ::-1].copy())[..., ::-1] for name, array in host.items()}, host)
    assert_as_on_host({name: cupy.asarray(array.T.copy()).T for name, array in host.items()}, host)


def test_cupy_on_a_side_stream(cupy):
    host = on_host("float32")
    y = cupy.asarray(host["y"])
    late = cupy.zeros_like(y)
    source = 'extern "C" __global__ void stall(long long n) { for (long long t = clock64(); clock64() - t < n;); }'
    cupy.cuda.Device().synchronize()
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        cupy.RawKernel(source, "stall")((1,), (1,), (np.int64(STALL_CYCLES),))
        late.data.copy_from_device_async(y.data, y.nbytes, stream)
    assert_as_on_host(host | {"y": late}, host)


def test_an_unknown_framework_is_asked_for_a_copy(cupy):
    host = on_host("float32")
    assert_as_on_host({name: Foreign(cupy.asarray(array)) for name, array in host.items()}, host)


@pytest.mark.parametrize("dtype", DTYPES)
def test_jax(jax, dtype):
    host = on_host(dtype)
    assert_as_on_host({name: jax.numpy.asarray(array) for name, array in host.items()}, host)


def test_jax_gradients_and_scalars(jax):
    logits, target = jax.random.normal(jax.random.key(0), (5, 33)), jax.numpy.arange(5)
    loss, d_logits = jax.jit(jax.value_and_grad(lambda z: -jax.nn.log_softmax(z)[target, target].mean()))(logits)
    result = ulpgate.assert_within_budget("cross_entropy", logits=logits, target=target, loss=loss, d_logits=d_logits)
    assert list(result.outputs) == ["loss", "d_logits"]
