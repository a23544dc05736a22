import os
import sys
from unittest import mock

import pytest

from expframe.core.tensorflow import ONEDNN, freezing_on_import, importing_tensorflow


@pytest.mark.parametrize("set_by_module", [{}, {ONEDNN: "0"}])
def test_an_import_that_loads_no_tensorflow_leaves_only_the_modules_own_onednn_setting(monkeypatch, set_by_module):
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    with mock.patch.dict(os.environ, clear=True):
        with importing_tensorflow():
            os.environ.update(set_by_module)
        assert os.environ.get(ONEDNN) == set_by_module.get(ONEDNN)


@pytest.mark.parametrize(("may_freeze", "is_loaded"), [(True, True), (True, False), (False, True)])
def test_the_collector_is_frozen_only_where_allowed_and_once_tensorflow_is_loaded(may_freeze, is_loaded):
    with mock.patch.dict(sys.modules), mock.patch.dict(os.environ), mock.patch("gc.freeze") as freeze:
        sys.modules.pop("tensorflow", None)
        with freezing_on_import(may_freeze), importing_tensorflow():
            sys.modules.update({"tensorflow": mock.Mock()} if is_loaded else {})
    assert freeze.called == (may_freeze and is_loaded)
