from tests.local.conftest import clients, pristine, workspace  # noqa: F401
