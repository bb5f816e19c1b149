"""Every way to hold the same numbers gives the same result."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
import ulpgate
from samples import Foreign, digests, numpy_rms_norm, torch_rms_norm


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


NUMPY_VIEWS = {
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "transposed": np.asfortranarray,
    "every_other": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "read_only": read_only,
    "unaligned": unaligned,
    "eight_axes": lambda a: a.reshape((1,) * (8 - a.ndim) + a.shape),
}
TORCH_VIEWS = {
    "as_it_is": lambda t: t,
    "transposed": lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
    "sliced": lambda t: torch.nn.functional.pad(t, (3, 2))[..., 3:-2],
    "negated": lambda t: torch._neg_view(-t),
    "foreign": lambda t: Foreign(t.detach()),
}


def assert_same(result, plain):
    assert result, str(result)
    assert (result.id, result.budget_used, digests(result)) == (plain.id, plain.budget_used, digests(plain))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("view", NUMPY_VIEWS)
def test_numpy(dtype, view):
    tensors = numpy_rms_norm(dtype)
    viewed = {name: NUMPY_VIEWS[view](array) for name, array in tensors.items()}
    assert_same(ulpgate.check("rms_norm", **viewed), ulpgate.check("rms_norm", **tensors))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("view", TORCH_VIEWS)
def test_torch(dtype, view):
    tensors = torch_rms_norm(dtype)
    kind = ml_dtypes.bfloat16 if dtype == torch.bfloat16 else str(dtype).removeprefix("torch.")
    plain = {name: tensor.detach().float().numpy().astype(kind) for name, tensor in tensors.items()}
    viewed = {name: TORCH_VIEWS[view](tensor) for name, tensor in tensors.items()}
    assert_same(ulpgate.check("rms_norm", **viewed, eps=1e-5), ulpgate.check("rms_norm", **plain, eps=1e-5))


class Old(Foreign):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class Remote:
    """Says that it is on a GPU, and gives a copy to whoever asks for the host."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, max_version, dl_device):
        assert dl_device == (1, 0)
        return self.array.copy().__dlpack__(max_version=max_version)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda a: a.astype(">f4"),
        lambda a: Foreign(NUMPY_VIEWS["reversed"](a)),
        lambda a: Foreign(read_only(a)),
        Old,
        Remote,
    ],
)
def test_other_producers(wrap):
    tensors = numpy_rms_norm()
    wrapped = {name: wrap(array) for name, array in tensors.items()}
    assert_same(ulpgate.check("rms_norm", **wrapped), ulpgate.check("rms_norm", **tensors))


def test_a_device_array_that_cannot_copy_itself_is_refused():
    tensors = numpy_rms_norm()
    stuck = Old(tensors["y"])
    stuck.__dlpack_device__ = lambda: (2, 0)
    with pytest.raises(TypeError, match="y cannot be read: it cannot copy itself to the host"):
        ulpgate.check("rms_norm", **tensors | {"y": stuck})


def test_an_exported_array_is_let_go():
    tensors = numpy_rms_norm()
    ulpgate.check("rms_norm", **tensors | {"y": Foreign(tensors["y"])})
    y = weakref.ref(tensors.pop("y"))
    gc.collect()
    assert y() is None


def test_zero_strides():
    one = numpy_rms_norm(shape=(1, 40))
    x, y = np.broadcast_to(one["x"], (5, 40)), torch.from_numpy(one["y"]).expand(5, 40)
    assert ulpgate.check("rms_norm", x=x, weight=one["weight"], y=y).outputs["y"].judged == 200
    assert ulpgate.check("rms_norm", x=x, weight=one["weight"], y=y)


@pytest.mark.parametrize("dtype", ["int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64", "bool"])
def test_targets_of_any_integer_type(dtype):
    logits, target = np.array([[1, 2], [4, 3]], np.float32), np.array([1, 0], dtype)
    loss = np.float32(np.log1p(np.exp(-1.0)))
    assert ulpgate.check("cross_entropy", logits=logits, target=target, loss=loss)
    assert ulpgate.check("cross_entropy", logits=logits, target=torch.from_numpy(target), loss=loss)


def test_a_narrow_target_keeps_its_sign():
    tensors = {"logits": np.zeros((2, 2), np.float32), "loss": np.float32(np.log(2))}
    assert ulpgate.check("cross_entropy", **tensors, target=torch.tensor([1, -100], dtype=torch.int8))
    with pytest.raises(ValueError, match=r"2\^63"):
        ulpgate.check("cross_entropy", **tensors, target=np.array([1, 2**64 - 100], np.uint64))


def test_an_output_in_eight_bits():
    tensors = numpy_rms_norm()
    y = torch.from_numpy(tensors["y"]).to(torch.float8_e4m3fn)
    assert ulpgate.assert_within_budget("rms_norm", **tensors | {"y": y}).outputs["y"].dtype == "e4m3"
