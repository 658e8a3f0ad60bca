from tests.importing.conftest import desk  # noqa: F401
from tests.money.conftest import backup  # noqa: F401
