"""The options of the commands that can run on a Dask cluster."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


@Parameter(name="*", group="Running on a cluster")
@dataclass(frozen=True)
class ClusterOptions:
    scheduler: Annotated[str | None, Parameter(help="A Dask scheduler's address.")] = None
    shared_folder: Annotated[
        Path, Parameter(help="A folder that every worker sees under the same path.")
    ] = Path()

    def connected(self) -> AbstractContextManager[None]:
        from likemind._core.cluster import cluster

        return cluster(self.scheduler, self.shared_folder)


LOCAL = ClusterOptions()
