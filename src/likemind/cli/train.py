"""`likemind train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from likemind._core.errors import LikemindError
from likemind._core.files import check_writable
from likemind._core.words import counted
from likemind.cli.cluster_options import LOCAL, ClusterOptions
from likemind.cli.options import DataOptions, Json
from likemind.cli.output import print_json, printable


def run(
    data: str,
    /,
    *,
    out: Path,
    model: Annotated[str, Parameter(alias="-m")] = "auto",
    json: Json = False,
    options: DataOptions | None = None,
    cluster: ClusterOptions = LOCAL,
) -> None:
    """Fit a model on all of the data, and save it.

    Args:
        data: A file, a folder, a public set's name, "demo" or a store's URL.
        out: The model file to write.
        model: A spec, such as item-knn:k=40.
    """
    from likemind import zoo
    from likemind._core.archive import is_archive
    from likemind.data.bots import find_bots

    untrained = zoo.model(model)
    options = options or DataOptions()
    check_writable(out)
    if out.exists() and out.stat().st_size and not is_archive(out):
        raise LikemindError(f"{out} exists and is not a model. Choose another name.")
    with cluster.connected():
        trained = untrained.fit(dataset := options.load(data))
        (placement := trained.placement()).fit()
        trained.save(out)
    notes = [*trained.notes, *placement.notes]
    if bots := len(find_bots(dataset)):
        notes.insert(0, f"Left out {counted(bots, 'user')} whose history looks like a bot's.")
    if json:
        print_json({"model": trained.spec, "out": out, "notes": notes})
    else:
        for line in (*notes, f"Saved {trained.spec} to {out}."):
            print(printable(line))
