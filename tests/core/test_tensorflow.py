import os
import sys
from unittest import mock

import pytest

from expframe.core.tensorflow import ONEDNN, importing_tensorflow


@pytest.mark.parametrize("set_by_module", [{}, {ONEDNN: "0"}])
def test_an_import_that_loads_no_tensorflow_leaves_only_the_modules_own_onednn_setting(monkeypatch, set_by_module):
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    with mock.patch.dict(os.environ, clear=True):
        with importing_tensorflow():
            os.environ.update(set_by_module)
        assert os.environ.get(ONEDNN) == set_by_module.get(ONEDNN)
