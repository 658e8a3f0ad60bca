"""Take a throwaway database back in time, as restoring a backup does."""

import psycopg
from psycopg.conninfo import conninfo_to_dict


class Backup:
    def __init__(self, database_url: str) -> None:
        self._url = database_url
        self._name = conninfo_to_dict(database_url)["dbname"]

    def take(self) -> None:
        self._administer(f"CREATE DATABASE {self._name}_backup TEMPLATE {self._name}")

    def restore(self) -> None:
        self._administer(f"DROP DATABASE {self._name} WITH (FORCE)")
        self._administer(f"ALTER DATABASE {self._name}_backup RENAME TO {self._name}")

    def _administer(self, statement: str) -> None:
        with psycopg.connect(self._url, dbname="postgres", autocommit=True) as admin:
            admin.execute(statement)
