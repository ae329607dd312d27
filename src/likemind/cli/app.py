"""The `likemind` command. A command's module is imported only when that command runs."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from likemind import __version__
from likemind._core.errors import LikemindError
from likemind._core.redaction import redacted

_COMMANDS = {
    "bench": "Compare models, print the ranking and write a report.",
    "inspect": "Show how the data was read, its shape and what is odd about it.",
    "models": "List the models, their settings and the data that each needs.",
    "train": "Fit a model and save it.",
    "recommend": "Make top-N lists with a saved model.",
    "predict": "Predict ratings with a saved model.",
    "profiles": "Learn and show the rules, profiles and groups of users.",
    "reproduce": "Run a paper's experiments, with its figures beside ours.",
    "import": "Add data to an event store.",
    "export": "Write out an event store.",
    "delete": "Delete an event or a user from an event store.",
    "restore": "Replace an event store with its backup.",
    "serve": "Collect events and serve recommendations over HTTP.",
    "releases": "List a service's releases, roll back, or pin one.",
    "experiment": "Start, read, stop or promote a live test.",
    "placements": "Show a store's placements and rules, or replace them from a file.",
}
_INTERRUPTED, _BROKEN_PIPE = 130, 141


def make_app() -> App:
    app = App(
        name="likemind",
        help="Find the recommender that works on your data, then serve it.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        module = "import_" if name == "import" else name
        app.command(f"likemind.cli.{module}:run", name=name, help=summary, sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours
        # Full collections walk every imported module: half a second, while loading and at exit.
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8, since a legacy code page cannot hold every id and title.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        status = make_app()(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (CycloptsError, LikemindError, OSError) as error:
        print(f"Error: {redacted(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return int(status or 0)
