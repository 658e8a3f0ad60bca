from tests.importing.conftest import desk  # noqa: F401
