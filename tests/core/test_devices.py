"""No GPU is needed: NVIDIA's driver, and what TensorFlow finds, are mocked."""

import ctypes
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from expframe.core import devices
from expframe.core.tensorflow import tf

NO_DEVICE = 100


@pytest.fixture(autouse=True)
def _machine(monkeypatch, tmp_path):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(devices, "cores", lambda: 4)
    monkeypatch.setattr(devices, "_MEMORY_MAP", tmp_path / "maps")
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    devices.find_gpu.cache_clear()
    yield
    devices.find_gpu.cache_clear()


def install_driver(monkeypatch, status=0, loaded=()):
    driver = SimpleNamespace(
        cuInit=lambda flags: status,
        cuDeviceGet=lambda device, index: 0,
        cuDeviceGetName=lambda name, size, device: setattr(name, "value", b"Tesla T4"),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    devices._MEMORY_MAP.write_text("".join(f"7f00-7f10 r--p 0 fe:00 1 /usr/lib/{name}.so.12.5\n" for name in loaded))


@pytest.mark.parametrize(("threads", "expected"), [("", "4 CPU cores"), ("1", "1 CPU core"), ("16", "4 CPU cores")])
def test_a_machine_without_a_driver_names_the_cores_that_work(monkeypatch, capsys, threads, expected):
    monkeypatch.setattr(ctypes, "CDLL", Mock(side_effect=OSError))
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", threads)
    assert devices.describe_device() == expected
    assert not capsys.readouterr().err


def test_a_gpu_that_tensorflow_uses_is_named(monkeypatch, capsys):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": f"The {gpu} GPU"})
    assert devices.describe_device() == "The first GPU"
    assert not capsys.readouterr().err


def test_a_gpu_that_is_hidden_or_absent_draws_no_warning(monkeypatch, capsys):
    install_driver(monkeypatch, status=NO_DEVICE)
    assert devices.describe_device() == "4 CPU cores"
    assert not capsys.readouterr().err


def test_missing_libraries_are_named_once_with_the_cure(monkeypatch, capsys):
    install_driver(monkeypatch, loaded=["libcudart", "libcublasLt", "libcufft", "libcusolver", "libcusparse"])
    assert devices.describe_device() == devices.describe_device() == "4 CPU cores"
    warning = capsys.readouterr().err
    assert warning.count("warning: this machine has a GPU (Tesla T4)") == 1
    assert "cannot load libcublas, libcudnn." in warning
    assert f'pip install "tensorflow[and-cuda]=={tf.version.VERSION}"' in warning


@pytest.mark.parametrize(("has_cuda", "reason"), [(False, "no CUDA support"), (True, "TF_CPP_MIN_LOG_LEVEL=0")])
def test_libraries_are_not_blamed_for_other_causes(monkeypatch, capsys, has_cuda, reason):
    install_driver(monkeypatch, loaded=devices._CUDA_LIBRARIES if has_cuda else ())
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: has_cuda)
    assert devices.find_gpu() is None
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "onednn", "expected"),
    [("avx2 avx512_bf16", "1", True), ("amx_bf16", None, True), ("avx512_bf16", "0", False), ("avx512f", "1", False)],
)
def test_a_processor_has_bfloat16_if_it_has_the_instructions_and_onednn(monkeypatch, tmp_path, flags, onednn, expected):
    monkeypatch.setattr(ctypes, "CDLL", Mock(side_effect=OSError))
    monkeypatch.setattr(devices, "_PROCESSORS", tmp_path / "cpuinfo")
    monkeypatch.setattr(devices, "onednn_setting", lambda: onednn)
    devices._PROCESSORS.write_text(f"processor\t: 0\nflags\t\t: {flags}\n\n")
    assert devices.has_bfloat16() == expected


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), False), ((8, 0), True)])
def test_a_gpu_has_bfloat16_from_ampere_on(monkeypatch, capability, expected):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["first"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": capability})
    assert devices.has_bfloat16() == expected
